import os
import time

import pytest


def until(condition, timeout_s=90, explain=lambda: ""):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{explain()}"
        time.sleep(0.05)
    return found


def unavailable(reason):
    """A fresh machine may lack a database server or a browser. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

"""Run the script once in silence before its real start, so that what it then prints holds no cost of a first call."""

from __future__ import annotations

import gc
import os
import runpy
import sys
from contextlib import suppress

from perfbot_probe import hooks


def rehearse() -> None:
    """An exception will come again in the real pass, which reports it."""
    os.environ["PB_MODE"] = "timed"  # for the script's children
    if not os.path.isfile(script := sys.argv[0]):
        os._exit(1)  # a single pass must not be taken for a second one
    arguments, folder, streams = list(sys.argv), os.getcwd(), {number: os.dup(number) for number in (1, 2)}
    with open(os.devnull, "w") as nowhere:
        for number in streams:
            os.dup2(nowhere.fileno(), number)
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    with suppress(Exception, SystemExit):
        runpy.run_path(script, run_name="__main__")
    if cuda := hooks.cuda_if_started():
        cuda.synchronize()
    sys.stdout.flush()
    sys.stderr.flush()
    for number, stream in streams.items():
        os.dup2(stream, number)
        os.close(stream)
    sys.argv[:] = arguments
    os.chdir(folder)
    gc.collect()

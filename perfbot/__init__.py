"""The command line. Internal: the public interface is the commands, their JSON, the routes and the settings."""

import os
import sys

# `bot`, `runner` and `templates` are common names, so ours go first. In a checkout they lie beside this package.
_lib = os.path.join(os.path.dirname(__file__), "_lib")
sys.path.insert(0, _lib if os.path.isdir(_lib) else os.path.dirname(os.path.dirname(__file__)))

import os
import sys

# `python -m` puts the working folder first, where a user's `runner.py` would hide our package of that name.
if sys.path[0] == os.getcwd():
    sys.path.append(sys.path.pop(0))

from perfbot.cli import main

main()

"""_tether.py SCRATCH SCRIPT ARGUMENTS...: run a script for as long as the parent holds standard input open.

The system closes that pipe however the parent ends, SIGKILL included. This file imports nothing of qcompiler.
"""

import os
import runpy
import shutil
import sys
import threading


def _exit_with_parent(scratch: str) -> None:
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=sys.argv[1:2], daemon=True).start()
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")

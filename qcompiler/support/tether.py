"""tether.py SCRATCH SCRIPT ARGUMENTS...: run a script for as long as the parent holds standard input open.

The system closes that pipe however the parent ends, SIGKILL included. Each line that comes through it goes to the
script's global queue MESSAGES. This file imports nothing of qcompiler.
"""

import os
import runpy
import shutil
import sys
import threading
from queue import SimpleQueue


def _take_standard_input() -> int:
    """On Windows a pending read of standard input blocks every DLL that looks at it as it loads, as numpy's do."""
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123 (a device, not a path)
        os.dup2(nothing.fileno(), 0)  # which on Windows also replaces the process's standard handle
    return pipe


def _exit_with_parent(pipe: int, scratch: str, messages: SimpleQueue[str]) -> None:
    for line in os.fdopen(pipe):
        messages.put(line.rstrip())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    messages: SimpleQueue[str] = SimpleQueue()
    threading.Thread(
        target=_exit_with_parent, args=(_take_standard_input(), sys.argv[1], messages), daemon=True
    ).start()
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], {"MESSAGES": messages}, run_name="__main__")

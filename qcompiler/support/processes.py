"""Child processes that never outlive their parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qcompiler.support.telemetry import NO_TELEMETRY

_TETHER = Path(__file__).with_name("tether.py")


class Child(subprocess.Popen[bytes]):
    tether: int  # our end of the pipe that it watches

    def tell(self, line: str) -> None:
        os.write(self.tether, f"{line}\n".encode())


@contextmanager
def python_child(
    script: Path, arguments: Sequence[Path], scratch: Path, env: Mapping[str, str] = os.environ, **popen: Any
) -> Iterator[Child]:
    """Run a script, with both its streams on `stdout`, until the block ends.

    Should this process be killed, the child removes `scratch` and exits.
    """
    watched, held = os.pipe()
    # -P keeps the script's neighbours from shadowing other modules. In a session of its own it hears no Ctrl-C.
    command = [sys.executable, "-P", *map(str, (_TETHER, scratch, script, *arguments))]
    try:
        with Child(
            command,
            stdin=watched,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            env={**env, **NO_TELEMETRY},
            **popen,
        ) as child:
            child.tether = held
            try:
                yield child
            finally:
                child.kill()
    finally:
        os.close(watched)
        os.close(held)


def cause_of_death(status: int, log: bytes) -> str:
    if status < 0:
        return f"it died of {signal.Signals(-status).name}"
    return (log.decode(errors="replace").strip().splitlines() or [f"it exited with status {status}"])[-1][:400]

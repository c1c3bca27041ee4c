"""What a model gave for each sample, kept in temporary files so that it need not run again.

They hold bare bytes: numpy parses a header with `ast`, which Python 3.11 can fail at when two threads do.
"""

import math
import tempfile
import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from qcompiler.data.inputs import Feeds

_MOST_BYTES = 1 << 28


class Remembered:
    """With no folder, or no room in it, nothing is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._room, self._lock = folder, _MOST_BYTES if folder else 0, threading.Lock()
        self._files: dict[Hashable, tuple[Path, dict[str, tuple[tuple[int, ...], np.dtype[Any]]]]] = {}

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._files

    def get(self, key: Hashable) -> Feeds | None:
        if key in self._files:
            path, kinds = self._files[key]
            with suppress(OSError), path.open("rb") as file:  # the folder goes when the compile ends
                return {
                    name: np.fromfile(file, dtype, math.prod(shape)).reshape(shape)
                    for name, (shape, dtype) in kinds.items()
                }
        return None

    def put(self, key: Hashable, outputs: Feeds) -> None:
        if not (self.has_room and all(isinstance(y, np.ndarray) and y.dtype.kind in "fiub" for y in outputs.values())):
            return
        with self._lock:
            self._room -= sum(value.nbytes for value in outputs.values())
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                for value in outputs.values():
                    file.write(value.tobytes())
        except OSError:
            self._room = 0
        else:
            self._files[key] = Path(file.name), {name: (y.shape, y.dtype) for name, y in outputs.items()}

"""Finding the file that a row of labels means."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from qcompiler.support.errors import UsageError


class Catalogue:
    """Files by how their paths end. A name may lack its folders or its extension, or come from another machine."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            for name in {file.name.casefold(), file.stem.casefold()}:
                self._by_name[name].append(file)

    def __contains__(self, name: str) -> bool:
        return _as_path(name).name.casefold() in self._by_name

    def find(self, name: str, where: str) -> Path | None:
        wanted = _as_path(name)
        files = self._by_name.get(wanted.name.casefold(), [])
        shared = [_shared_folders(wanted, file) for file in files]
        best = [file for file, count in zip(files, shared) if count == max(shared)]
        best = [file for file in best if wanted.name in (file.name, file.stem)] or best
        if len(best) > 1:
            raise UsageError(f"{where}: '{name}' could be {best[0]} or {best[1]}; give its folder and extension")
        return best[0] if best else None


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _shared_folders(wanted: PurePosixPath, file: Path) -> int:
    pairs = list(zip(reversed(wanted.parent.parts), reversed(file.parent.parts)))
    return next((count for count, (a, b) in enumerate(pairs) if a.casefold() != b.casefold()), len(pairs))

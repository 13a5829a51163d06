"""Saved projections: folders that are checksummed, appear whole, and never change afterwards."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from dreamfold.events.chain import Head

_MANIFEST = "manifest.json"
_UNFINISHED = "unfinished"


class _Manifest(msgspec.Struct):
    head: Head
    checksums: dict[str, int]


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


class Snapshots:
    """One bank's snapshots, as `NAME.POSITION.RANDOM` folders. Every method blocks.

    Nothing is synced: what a power cut garbles fails its checksum and is built again. Whoever
    saves or discards must hold the bank's lease on snapshots.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _saved(self) -> list[tuple[int, str, Path]]:
        """Position, name and path of each, newest first. Unfinished ones are at position 0."""
        try:
            parts = [(entry.split("."), entry) for entry in os.listdir(self._folder)]
        except OSError:
            return []
        found = (
            (int(part[1]), part[0], self._folder / entry)
            for part, entry in parts
            if len(part) == 3 and part[1].isdecimal()
        )
        return sorted(found, reverse=True)

    def any_before(self, position: int) -> bool:
        return any(saved < position for saved, _, _ in self._saved())

    def has(self, name: str) -> bool:
        return any(saved == name for _, saved, _ in self._saved())

    def latest(self, name: str, first: int, last: int) -> tuple[Path, Head] | None:
        """The newest intact snapshot of that name taken between two positions."""
        for position, saved, path in self._saved():
            if saved == name and first <= position <= last:
                try:
                    manifest = msgspec.json.decode((path / _MANIFEST).read_bytes(), type=_Manifest)
                    if all(_checksum(path / file) == n for file, n in manifest.checksums.items()):
                        return path, manifest.head
                except (OSError, ValueError, msgspec.DecodeError):
                    continue
        return None

    def save(self, name: str, head: Head, write: Callable[[Path], object]) -> Path:
        """Have `write` fill a new folder, which then replaces the others of that name."""
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f"{_UNFINISHED}.0.", dir=self._folder))
        try:
            write(draft)
            checksums = {}
            for file in draft.rglob("*"):
                if file.is_file():
                    checksums[file.relative_to(draft).as_posix()] = _checksum(file)
            (draft / _MANIFEST).write_bytes(msgspec.json.encode(_Manifest(head, checksums)))
            for entry in draft.rglob("*"):
                entry.chmod(0o700 if entry.is_dir() else 0o600)
            path = draft.rename(draft.with_name(f"{name}.{head.position}{draft.suffix}"))
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        for _, saved, other in self._saved():
            if saved in (name, _UNFINISHED) and other != path:
                shutil.rmtree(other, ignore_errors=True)
        return path

    def discard(self, before: int) -> None:
        """Remove every snapshot taken before a position, and all unfinished ones."""
        for position, _, path in self._saved():
            if position < before:
                shutil.rmtree(path)

"""Writing many small files at once, each whole and on disk or not at all."""

import os
from contextlib import suppress
from pathlib import Path

from engine.files import libc, partial_name, sync_path

# Syncing a file system also waits for other programs' writes, so it pays only for more files than this.
_MOST_SYNCED_SINGLY = 8


class FileGroup:
    """Files of one folder that share a sync. `add` them all, then `sync`, and then `place` each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._partials: dict[Path, str] = {}
        self._is_synced = False

    def add(self, path: Path, data: bytes) -> None:
        self._partials[path] = partial = f"{self._folder}/{partial_name()}"
        with open(partial, "xb") as file:  # noqa: PTH123
            file.write(data)

    def sync(self) -> None:
        """If this fails or is not worth it, `place` syncs each file, and so finds which one is at fault."""
        if len(self._partials) > _MOST_SYNCED_SINGLY:
            descriptor = os.open(self._folder, os.O_RDONLY)
            self._is_synced = libc.syncfs(descriptor) == 0
            os.close(descriptor)

    def place(self, path: Path) -> None:
        if not self._is_synced:
            sync_path(self._partials[path])
        os.replace(self._partials[path], path)  # noqa: PTH105
        del self._partials[path]

    def close(self) -> None:
        """Deletes the files that have not been placed."""
        for partial in self._partials.values():
            with suppress(OSError):
                Path(partial).unlink()

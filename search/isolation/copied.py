"""The view on a system that does not show us a process's calls, such as macOS or Windows.

Nothing can appear on demand there, so the project is laid out beforehand: small files as copies,
and the rest as clones or links. A link gives way to a copy before Python or torch writes to it.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections import deque

from search.isolation import files
from search.isolation.inside.places import beneath, outside
from search.isolation.view import Original, View

_SMALL_FILE, _MOST_BYTES = 16 * 2**20, 256 * 2**20
_MOST_ENTRIES = 5000  # Beyond these, whole folders are links.


class CopiedView(View):
    def enter(self, folder: str) -> str:
        self._room, self._entries = _MOST_BYTES, 0
        working = super().enter(folder)
        waiting = deque([working])
        while waiting:
            self.show_all(at := waiting.popleft())
            self._entries += len(inside := list(os.scandir(at)))
            for entry in (e for e in inside if e.is_dir(follow_symlinks=False)):
                if self._entries < _MOST_ENTRIES and not entry.name.startswith("."):
                    waiting.append(entry.path)
                else:
                    self._link_folder(entry.path)
        above = working
        while (above := os.path.dirname(above)) and beneath(above, self.root):
            if above != os.path.dirname(working):
                self._room = 0  # Further up, nothing is copied.
            self.show_all(above)
            for entry in os.scandir(above):
                if entry.is_dir(follow_symlinks=False) and not beneath(working, entry.path):
                    self._link_folder(entry.path)
        return working

    def _show(self, entry: str) -> None:
        path = outside(self.root, entry)
        if entry not in self._shown and os.path.islink(path) and not os.path.lexists(entry):
            self._shown[entry] = True
            os.symlink(os.path.realpath(path), entry)
        super()._show(entry)

    def _show_file(self, entry: str, original: Original, mode: int) -> None:
        size = os.path.getsize(original.source)
        if size <= min(_SMALL_FILE, self._room) and os.access(original.source, os.R_OK):
            self._room -= size
            shutil.copy(original.source, entry)
            self._mark_copy(entry, original)
        elif files.clone(original.source, entry):
            self._mark_copy(entry, original)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(entry)
            _link(original.source, entry)

    def _link_folder(self, entry: str) -> None:
        path = outside(self.root, entry)
        os.rmdir(entry)
        _link(next(filter(os.path.exists, (path, *self._layers(path)))), entry)


def _link(target: str, entry: str) -> None:
    try:
        os.symlink(target, entry)
    except OSError:  # Windows keeps them for administrators and for its developer mode.
        if sys.platform == "win32" and os.path.isdir(target):
            import _winapi

            _winapi.CreateJunction(target, entry)
        else:
            shutil.copy2(target, entry)

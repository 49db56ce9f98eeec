"""Drivers' binaries on disk, in the folder and the format that `quern run` has. The cache only
saves time: a failure to use it is never an error."""

from __future__ import annotations

import atexit as _atexit
import contextlib as _contextlib
import hashlib as _hashlib
import os
import pathlib as _pathlib
import sys as _sys
from typing import Any

import pyopencl as cl

_CACHE_LIMIT = 256 << 20
# Some drivers finish compiling only at the first launch, so programs are saved after a wait.
_UNSAVED: list[tuple[cl.CommandQueue, cl.Program, _pathlib.Path]] = []


def _driver_of(device: cl.Device) -> tuple[str, str, str]:
    """All that a binary is good for."""
    return device.platform.version.strip(), device.name.strip(), device.driver_version.strip()


def _cache_path(device: cl.Device, options: str, source: str) -> _pathlib.Path | None:
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}.get(_sys.platform)
    base = os.path.expanduser(usual or os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = os.environ.get("QUERN_CACHE") or os.path.join(base, "quern", "programs")
    parts = [text.encode() for text in (options, *_driver_of(device), source)]
    key = _hashlib.sha256(b"".join(len(part).to_bytes(8, "little") + part for part in parts))
    return None if folder == "off" else _pathlib.Path(folder, f"{key.hexdigest()}.program")


def _checksum(path: _pathlib.Path, binary: bytes) -> bytes:
    return _hashlib.sha256(path.stem.encode() + binary).digest()


def _load_binary(path: _pathlib.Path) -> bytes | None:
    with _contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == _checksum(path, entry[32:]):
            with _contextlib.suppress(OSError):
                os.utime(path)
            return entry[32:]
    return None


@_atexit.register
def _save_programs() -> None:
    """Writers that race leave at worst a wrong checksum, which the next process mends."""
    while _UNSAVED:
        with _contextlib.suppress(IndexError, OSError, cl.Error):
            queue, program, path = _UNSAVED.pop()
            # PoCL 3 aborts if it is asked for the binary of a kernel that is running.
            queue.finish()
            path.parent.mkdir(parents=True, exist_ok=True)
            binaries: Any = program.get_info(cl.program_info.BINARIES)
            binary = max(binaries, key=len)
            path.write_bytes(_checksum(path, binary) + binary)
            named = path.parent.glob("?" * 64 + ".*")
            entries = [(it.stat(), it) for it in named if it.suffix in (".program", ".bundle")]
            total = 0
            for status, entry in sorted(entries, key=lambda it: -it[0].st_mtime):
                if (total := total + status.st_size) > _CACHE_LIMIT:
                    entry.unlink()

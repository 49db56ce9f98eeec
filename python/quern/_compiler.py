"""Runs the `quern` command that came in the same wheel."""

import functools
import importlib.metadata
import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Diagnostic(NamedTuple):
    """An error or a warning, as `quern check --message-format json` gives it."""

    severity: str
    code: str
    message: str
    file: str | None
    line: int | None
    column: int | None
    rendered: str


class CompileError(Exception):
    """A program was refused. Its text is all that the compiler said, with the lines of source."""

    __module__ = "quern"

    def __init__(self, text: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(text)
        #: What `quern check` finds. It is empty if the fault is elsewhere, as in a flag.
        self.diagnostics = list(diagnostics)


class CompileWarning(UserWarning):
    """What the compiler said of a program that it accepted."""

    __module__ = "quern"


def options(
    defines: Mapping[str, object], include: Iterable[str | os.PathLike[str]], flags: Iterable[str]
) -> list[str]:
    """The command's flags for the keyword arguments of `load`."""
    for name, given in [("include", include), ("flags", flags)]:
        if isinstance(given, str | os.PathLike):
            raise TypeError(f"`{name}` takes a list, found {given!r}")
    return [
        *(f"--define={name}={_spell(value)}" for name, value in defines.items()),
        *(f"--include={os.fspath(folder)}" for folder in include),
        *flags,
    ]


def generate(source: Path | str, flags: list[str]) -> str:
    """The Python module for a file or a text."""
    if isinstance(source, Path):
        source.stat()  # A missing file is Python's usual error.
    built = _run(["build", "--emit=python", *flags], source)
    said = built.stderr.strip()
    if built.returncode != 0:
        checked = _run(["check", "--message-format=json", *flags], source)
        found = map(json.loads, filter(None, checked.stdout.split("\n")))
        diagnostics = [Diagnostic(*map(fields.get, Diagnostic._fields)) for fields in found]
        raise CompileError(said or f"`quern` ended with status {built.returncode}", diagnostics)
    if said:
        warnings.warn(said, CompileWarning, stacklevel=3)
    return built.stdout


def _spell(value: object) -> str:
    return str(value).lower() if str(value) in ("True", "False") else str(value)


def _run(arguments: list[str], source: Path | str) -> subprocess.CompletedProcess[str]:
    file, text = (str(source), "") if isinstance(source, Path) else ("-", source)
    return subprocess.run(
        [_command(), *arguments, "--", file],
        input=text,
        capture_output=True,
        check=False,
        encoding="utf-8",
        # Notebooks force colour on the programs that they start.
        env={**os.environ, "NO_COLOR": "1"},
    )


@functools.cache
def _command() -> str:
    """Found by the wheel's own record, since the `PATH` may have another release, or none."""
    files = importlib.metadata.files("quern-cl") or []
    return str(next(file for file in files if file.name in ("quern", "quern.exe")).locate())

"""Compiles Quern, a small, safe language for OpenCL kernels, to modules of Python functions.

>>> kernels = quern.compile("map twice(x: i32) -> i32 { x + x }")
>>> kernels.twice(numpy.arange(3, dtype=numpy.int32))
array([0, 2, 4], dtype=int32)
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType

from ._compiler import CompileError, CompileWarning, Diagnostic, generate, options
from ._modules import execute

__all__ = ["CompileError", "CompileWarning", "Diagnostic", "compile", "load"]


def load(
    path: str | os.PathLike[str],
    *,
    defines: Mapping[str, object] = {},
    include: Iterable[str | os.PathLike[str]] = (),
    flags: Iterable[str] = (),
) -> ModuleType:
    """Compiles a file as it now is, to the module that `quern build -o NAME.py` would write.

    `defines` override its `const`s and `type`s, `include` has more folders for its imports, and
    `flags` are any other compiling flags, such as `--float=strict`. Errors raise `CompileError`,
    and warnings are a `CompileWarning`.
    """
    return execute(Path(path).stem, generate(Path(path), options(defines, include, flags)))


def compile(
    text: str,
    *,
    defines: Mapping[str, object] = {},
    include: Iterable[str | os.PathLike[str]] = (),
    flags: Iterable[str] = (),
) -> ModuleType:
    """As `load`, for a program's text. Its imports start from the current folder."""
    if not isinstance(text, str):
        raise TypeError(f"expected a program's text, found {text!r}; `quern.load` takes a file")
    return execute("kernels", generate(text, options(defines, include, flags)))

"""Modules that exist only in memory. No worker could import one, so it pickles with its code."""

import functools
import hashlib
import inspect
import linecache
import sys
import threading
import zlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

# A worker's threads may all unpickle the same module at once.
_lock = threading.Lock()


class _Module(ModuleType):
    __slots__ = ("_recipe",)
    _recipe: tuple[str, bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, self._recipe


class _Function(functools.partial[Any]):
    """Stands for a function, which itself could pickle only by name."""

    __name__: str
    _module: _Module

    def __reduce__(self) -> Any:
        return getattr, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<quern function {self.__name__}>"


def execute(stem: str, code: str) -> ModuleType:
    """The module with this code. A process has only one, so a driver builds each kernel once."""
    return _module(f"quern_{stem}_{hashlib.sha256(code.encode()).hexdigest()[:16]}", code)


@functools.cache
def _restore(name: str, packed: bytes) -> ModuleType:
    return _module(name, zlib.decompress(packed).decode())


def _module(name: str, code: str) -> ModuleType:
    with _lock:
        if name not in sys.modules:
            _create(name, code)
        return sys.modules[name]


def _create(name: str, code: str) -> None:
    module = sys.modules[name] = _Module(name)
    module._recipe = name, zlib.compress(code.encode())
    # This gives tracebacks and `inspect` the lines.
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    try:
        exec(compile(code, name, "exec"), vars(module))  # noqa: S102
    except BaseException:
        del sys.modules[name]
        raise
    for export in module.__all__:
        function = getattr(module, export)
        if inspect.isfunction(function) and function.__module__ == name:
            setattr(module, export, _wrap(function, module))


def _wrap(function: Callable[..., Any], module: _Module) -> _Function:
    wrapper = _Function(function)
    wrapper._module = module
    functools.update_wrapper(wrapper, function)
    return wrapper

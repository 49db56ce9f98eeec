"""What all the generated modules of a process have in common, and how one is pickled."""

from __future__ import annotations

import importlib as _importlib
import sys as _sys
import types as _types
import typing
from typing import Any

_Shared = typing.TypeVar("_Shared")
_SHARED = _sys.modules.setdefault("_quern_shared", _types.ModuleType("_quern_shared"))


def _shared(own: _Shared) -> _Shared:
    """Gives the first class or function of this name that any module defined."""
    definition: Any = own
    definition.__module__ = _SHARED.__name__
    first: _Shared = vars(_SHARED).setdefault(definition.__name__, own)
    return first


class _Module(_types.ModuleType):
    """It pickles by name, as its functions do. The other process opens a device of its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _importlib.import_module, (self.__name__,)


_THIS = _sys.modules.get(__name__)
if type(_THIS) is _types.ModuleType and vars(_THIS).get("_Module") is _Module:
    _THIS.__class__ = _Module

"""What a call can raise."""

import pyopencl as cl

from .shared import _shared


@_shared
class ArgumentError(ValueError):
    """The arguments do not fit the entry point. Nothing was launched."""


@_shared
class UnsupportedError(RuntimeError):
    """There is no device, or it lacks something that the entry point needs."""


@_shared
class DriverError(cl.RuntimeError):
    """The driver failed to build or to launch a stage, in every way that there is to run it."""


@_shared
class FaultError(RuntimeError):
    """A kernel faulted. Outputs on the device are unspecified, and NumPy ones are unchanged."""

    def __init__(self, message: str, file: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.file, self.line, self.column = file, line, column

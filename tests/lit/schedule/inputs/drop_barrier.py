"""Copies a bundle without one barrier of one kernel's OpenCL C: FROM FUNCTION PLACE TO."""

import hashlib
import re
import sys
from pathlib import Path

source, function, place, target = sys.argv[1:]
bundle = bytearray(Path(source).read_bytes()[:-32])
start = bundle.index(f"// Function: {function}\n".encode())
barriers = list(re.compile(rb"barrier\([^)]*\);").finditer(bytes(bundle), start))
first, end = barriers[int(place)].span()
bundle[first:end] = b" " * (end - first)
Path(target).write_bytes(bundle + hashlib.sha256(bundle).digest())

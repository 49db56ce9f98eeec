"""Holds `quern tensor` to NumPy and Pillow, on files that spell the same data in other ways."""

import struct
import subprocess
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps


def read_by_quern(file: str) -> np.ndarray:
    subprocess.run(["quern", "tensor", f"@{file}", "-o", "@copy.npy"], check=True)
    return np.load("copy.npy")


def check_types() -> None:
    names = [name for name, kind in np.sctypeDict.items() if np.dtype(kind).kind in "biuf"]
    names += [*"?bBhHiIlLqQnNpPefd", "=f4", "f4", "|f4", ">f4", ">h", "<?", "|b1"]
    for name in (name for name in names if np.dtype(name).itemsize <= 8):
        header = f"{{'descr': '{name}', 'fortran_order': False, 'shape': (3,)}}".encode()
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
        Path("named.npy").write_bytes(start + header + np.arange(3).astype(name).tobytes())
        wanted = np.load("named.npy").astype(np.dtype(name).newbyteorder("="))
        np.testing.assert_array_equal(read_by_quern("named.npy"), wanted, name, strict=True)


def check_orientations() -> None:
    patches = np.kron(np.arange(6).reshape(2, 3) * 50, np.ones((8, 8))).astype(np.uint8)
    exif = Image.Exif()
    for orientation in range(1, 9):
        exif[ExifTags.Base.Orientation] = orientation
        for file, mode in ("turned.jpg", "RGB"), ("turned.png", "L"):
            Image.fromarray(patches).convert(mode).save(file, exif=exif)
            wanted = np.array(ImageOps.exif_transpose(Image.open(file)), int)
            np.testing.assert_allclose(read_by_quern(file).astype(int), wanted, atol=2, strict=True)


check_types()
check_orientations()

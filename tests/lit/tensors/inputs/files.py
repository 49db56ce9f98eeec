"""Writes files as NumPy, Pillow and other tools do, or with `check` reads back Quern's."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

GRID = np.arange(6, dtype=np.int16).reshape(2, 3)


def write_arrays() -> None:
    for major in (1, 2, 3):
        with Path(f"v{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, GRID, version=(major, 0))
    np.save("fortran.npy", np.asfortranarray(GRID))
    np.save("big.npy", GRID.astype(">f8"))
    np.save("scalar.npy", np.float16(2.5))
    np.save("empty.npy", np.zeros((0, 3), bool))
    np.save("complex.npy", np.zeros(2, np.complex64))
    np.savez_compressed("two.npz", a=GRID, b=GRID.T)
    with Path("huge.npy").open("wb") as file:
        claim = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
        np.lib.format.write_array_header_1_0(file, claim)

    tensors = {
        "__metadata__": {"note": "kept"},
        "w": {"dtype": "I16", "shape": [2, 3], "data_offsets": [0, 12]},
        "brain": {"dtype": "BF16", "shape": [1], "data_offsets": [12, 14]},
    }
    header = json.dumps(tensors).encode()
    data = GRID.tobytes() + b"\xc0\x3f"
    Path("model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)


def write_pictures() -> None:
    Image.fromarray(np.array([[0, 200]], np.uint8)).save("grey.png")
    Image.fromarray(np.array([[1, 60000]], np.uint16)).save("deep.png")
    Image.new("LA", (1, 1), (7, 8)).save("grey_alpha.png")
    Image.new("1", (2, 1), 1).save("bits.png")
    palette = Image.new("P", (2, 1))
    palette.putpalette([10, 20, 30, 40, 50, 60])
    palette.putpixel((1, 0), 1)
    palette.save("palette.png")
    palette.save("clear_palette.png", transparency=0)
    Image.new("RGB", (1, 1), (128, 128, 128)).save("photo.jpg", progressive=True)


def check() -> None:
    np.testing.assert_array_equal(np.load("out.npy"), GRID, strict=True)
    np.testing.assert_array_equal(np.load("scalar_out.npy"), np.array(True), strict=True)
    with np.load("two.npz") as archive:
        assert sorted(archive.files) == ["a", "b", "c"]
        np.testing.assert_array_equal(archive["b"], GRID.T, strict=True)
        np.testing.assert_array_equal(archive["c"], GRID, strict=True)
    assert b'"note":"kept"' in Path("model.safetensors").read_bytes()
    np.testing.assert_array_equal(np.array(Image.open("out.png")), [[1, 60000]])
    np.testing.assert_allclose(np.array(Image.open("out.jpg")), [[[200, 100, 50]]], atol=2)


if sys.argv[1:] == ["check"]:
    check()
else:
    write_arrays()
    write_pictures()

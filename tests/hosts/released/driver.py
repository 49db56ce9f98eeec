"""Prints the outcome of each shared case, then checks what only a Python host can be given."""

import builtins
import importlib
import inspect
import runpy
import subprocess
import symtable
import sys
import unittest
from collections.abc import Iterator
from typing import Any

import kernels
import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.testing import assert_array_equal


def array(dtype: str, shape: list[int], data: str) -> Any:
    return np.frombuffer(bytearray.fromhex(data), dtype).reshape(shape)


def run(entry: str, *arguments: Any) -> None:
    try:
        results = getattr(kernels, entry)(*arguments)
    except (kernels.ArgumentError, kernels.FaultError) as failure:
        print("fails", failure)
        return
    results = results if isinstance(results, tuple) else [results]
    print("gives", *("".join(f"{n}," for n in it.shape) + it.tobytes().hex() for it in results))


def compiled(name: str, source: str) -> Any:
    command = ["quern", "build", "-", "-O0", "--target=cpu", "-o", f"{name}.py"]
    subprocess.run(command, input=source, text=True, check=True)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from globals_in(child)


class Module(unittest.TestCase):
    def test_numpy_views_go_in_and_out(self) -> None:
        whole = np.array([1, 0, 2, 0, 3, 0], np.int32)
        gaps = whole[1::2]
        self.assertIs(kernels.range_(whole[4::-2], gaps=gaps)[1], gaps)
        assert_array_equal(whole, [1, 0, 2, 2, 3, 4])

    def test_device_views_are_bound_in_place(self) -> None:
        whole = cla.to_device(kernels.default_queue(), np.array([1, 0, 2, 0, 3, 0], np.int32))
        top, _ = kernels.range_(whole[4::-2], gaps=whole[1::2])
        self.assertIsInstance(top, cla.Array)
        assert_array_equal(whole.get(), [1, 0, 2, 2, 3, 4])

    def test_the_callers_queue_and_mixed_arguments(self) -> None:
        context = cl.Context([kernels.default_queue().device])
        queue = cl.CommandQueue(context)
        a = np.arange(6, dtype=np.float32).reshape(2, 3)
        assert_array_equal(kernels.matmul(cla.to_device(queue, a).T, a).get(), a.T @ a)
        with self.assertRaisesRegex(kernels.ArgumentError, "`a` belongs to another context"):
            kernels.matmul(cla.to_device(queue, a).T, a, queue=kernels.default_queue())

    def test_overlaps_are_refused(self) -> None:
        values = np.zeros(6, np.int32)
        for whole in values, cla.to_device(kernels.default_queue(), values):
            with self.assertRaisesRegex(kernels.ArgumentError, "shares an element with `x`"):
                kernels.range_(whole[::2], gaps=whole[1:4])
        with self.assertRaisesRegex(kernels.ArgumentError, "between its own elements"):
            kernels.sort(np.lib.stride_tricks.as_strided(values, (3,), (0,)))

    def test_types_never_convert(self) -> None:
        with self.assertRaisesRegex(kernels.ArgumentError, r"i32\[N\], found the tensor 2xf64"):
            kernels.sort(np.zeros(2))
        for step in 2.0, 2**31, True, [2]:
            with self.assertRaisesRegex(kernels.ArgumentError, "`step` takes i32"):
                kernels.every(np.zeros(4, np.int32), step)

    def test_a_fault_leaves_a_numpy_output_alone(self) -> None:
        y = np.full(1, 9, np.int32)
        with self.assertRaises(kernels.FaultError) as caught:
            kernels.gather(np.zeros(1, np.int32), np.ones(1, np.int32), y)
        self.assertEqual((caught.exception.file, y[0]), ("kernels.qn", 9))

    def test_images_widen_and_narrow(self) -> None:
        grey = np.array([[0, 255, 51]], np.uint8)
        texels = kernels.shift(grey, "pixels,clamp,nearest")
        assert_array_equal(texels, [[[0, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 1]]])
        assert_array_equal(kernels.shift(grey, "pixels,none,nearest", grey.copy()), [[0, 0, 255]])

    def test_a_one_dimensional_image_comes_back(self) -> None:
        source = """kernel lines(out y: image1d_array<i32>[2, 3]) {
            forall l in 0..2, c in 0..3 { write_imagei(y, i32x2(c, l), i32x4(10 * l + c)); }
        }"""
        assert_array_equal(compiled("lines", source).lines()[..., 3], [[0, 1, 2], [10, 11, 12]])

    def test_doc_comments_are_docstrings(self) -> None:
        self.assertIn(
            r'A "doc comment" may hold */, \n, ??/ and é.', inspect.getdoc(kernels.matmul)
        )

    def test_no_entry_point_can_hide_a_name_that_the_module_uses(self) -> None:
        scope = symtable.symtable(inspect.getsource(kernels), "kernels.py", "exec")
        used = {name for name in globals_in(scope) if not name.startswith("_")}
        own = {name for name in used if hasattr(builtins, name) or name not in kernels.__all__}
        own -= {"map", "bool", "type"}  # Quern keeps these for itself.
        source = "".join(f"map {name}(a: i32) -> i32 {{ a }}\n" for name in sorted(own))
        self.assertEqual(own & set(compiled("names", source).__all__), set())


if __name__ == "__main__":
    runpy.run_path("cases.inc", {"run": run, "array": array})
    sys.stdout.flush()
    unittest.main()

"""Prints the outcome of each shared case, then checks what only a Python host can be given."""

import array
import builtins
import importlib
import inspect
import os
import pathlib
import pickle
import subprocess
import symtable
import sys
import tempfile
import threading
import unittest
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import cases
import kernels
import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.testing import assert_array_equal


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

    def test_overlapping_buffers_are_refused_though_no_element_is_shared(self) -> None:
        queue = kernels.default_queue()
        whole = cla.zeros(queue, 3072, np.int32)
        most, middle, last = (
            cla.Array(queue, (3,), np.int32, data=whole.data.get_sub_region(*region))
            for region in [(4096, 8192), (4096, 4096), (8192, 4096)]
        )
        for x in whole[:3], most:
            with self.assertRaisesRegex(kernels.ArgumentError, "its buffer overlaps that of `x`"):
                kernels.range_(x, gaps=last)
        assert_array_equal(kernels.range_(middle, gaps=last)[1].get(), [0, 0, 0])

    def test_a_map_runs_in_place(self) -> None:
        for on_device in False, True:
            values = np.arange(1, 7, dtype=np.int32)
            whole = cla.to_device(kernels.default_queue(), values) if on_device else values
            kernels.add(whole[::-2], whole[::-2], whole[::-2])
            kernels.add(whole[::2], whole[::-2], whole[::-2])
            assert_array_equal(whole.get() if on_device else whole, [1, 9, 3, 11, 5, 13])
            with self.assertRaisesRegex(kernels.ArgumentError, "shares an element with `a`"):
                kernels.add(whole[::-1], whole, whole)

    def test_structs_are_values_and_structured_arrays(self) -> None:
        by = {"self": 1, "int": [1, 2, 3], "lambda": [(3, False), {"class": -4, "NULL": True}]}
        every = np.zeros(4, kernels.load_)
        _, spans = kernels.advance(every[::2], by)
        assert_array_equal(every["int"][:, 2], [3, 0, 3, 0])
        self.assertEqual((spans.dtype, spans.tolist()), (kernels.Span, [(-4, True)] * 2))

        on_device = cla.to_device(kernels.default_queue(), every)
        every["lambda"]["class"] = 5
        _, spans = kernels.advance(on_device[1:], every[0])
        assert_array_equal(on_device.get()["self"], [1, 1, 2, 1])
        self.assertEqual(kernels.widen(spans, spans).get().tolist(), [(10, True)] * 3)

    def test_wrong_structs_are_refused(self) -> None:
        by = {"self": 1, "int": [1, 2, 3], "lambda": [(3, False)] * 2}
        every = np.zeros(1, kernels.load_)
        for wrong, message in [
            (by | {"self": 256}, "`by.self` takes u8, found 256"),
            (by | {"int": 1}, "`by.int` takes a list of 3, found 1"),
            (by | {"lambda": [{"class": 1}] * 2}, r"`by.lambda\[0\].NULL` is missing"),
            (by | {"other": 1}, "`by` has no field `other`"),
            (7, "`by` takes a struct, found 7"),
        ]:
            with self.assertRaisesRegex(kernels.ArgumentError, message):
                kernels.advance(every, wrong)
        with self.assertRaisesRegex(kernels.ArgumentError, r"`all` takes load\[N\]"):
            kernels.advance(np.zeros(1, kernels.Span), by)
        shifted = cla.zeros(kernels.default_queue(), (1, 26), np.uint8)[:, 2:]
        with self.assertRaisesRegex(kernels.ArgumentError, "must be aligned to 4 bytes"):
            kernels.advance(shifted, by)

    def test_types_never_convert(self) -> None:
        with self.assertRaisesRegex(kernels.ArgumentError, r"i32\[N\], found the tensor 2xf64"):
            kernels.sort(np.zeros(2))
        for step in 2.0, 2**31, True, [2]:
            with self.assertRaisesRegex(kernels.ArgumentError, "`step` takes i32"):
                kernels.every(np.zeros(4, np.int32), step)

    def test_a_bfloat_value_rounds_once(self) -> None:
        module = compiled("same", "kernel same(a: bf16x3, out y: bf16x3[]) { y = a; }")
        same = module.same
        assert_array_equal(same([1 + 2**-8, 1 + 2**-8 + 2**-40, -0.0]), [0x3F80, 0x3F81, 0x8000])
        assert_array_equal(same(same([1, 2, 3])), same([1, 2, 3]))
        with self.assertRaisesRegex(module.ArgumentError, "`a` takes bf16x3"):
            same([0, 0, 3.4e38])

    def test_local_memory_is_limited(self) -> None:
        with self.assertRaisesRegex(kernels.UnsupportedError, "needs 2000000000 bytes of local"):
            kernels.flip(np.zeros(1, np.uint16), 10**9)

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

    def test_dlpack_and_buffers_go_in_and_out(self) -> None:
        class Foreign:
            def __init__(self, values: Any) -> None:
                self.__dlpack__ = values.__dlpack__
                self.__dlpack_device__ = values.__dlpack_device__

        values = np.array([3, 1, 2], np.int32)
        foreign, plain = Foreign(values), array.array("i", [9, 8, 7])
        self.assertIs(kernels.sort(foreign), foreign)
        self.assertIs(kernels.add(foreign, plain, plain), plain)
        self.assertEqual((values.tolist(), plain.tolist()), ([1, 2, 3], [10, 10, 10]))
        with self.assertRaisesRegex(kernels.ArgumentError, "is read-only"):
            kernels.sort(memoryview(bytes(4)).cast("i"))

    def test_the_stride_of_an_axis_of_one_is_ignored(self) -> None:
        row = cla.to_device(kernels.default_queue(), np.array([1, 2], np.int32))
        odd = cla.Array(row.queue, (1, 2), np.int32, strides=(3, 4), data=row.data)
        assert_array_equal(kernels.add(odd, odd).get(), [[2, 4]])

    def test_a_plan_serves_only_arguments_that_lie_alike(self) -> None:
        queue = kernels.default_queue()
        x, y = (cla.to_device(queue, np.arange(4, dtype=np.int32)) for _ in range(2))
        kernels.range_(x[:3], gaps=y[1:])
        with self.assertRaisesRegex(kernels.ArgumentError, "shares an element with `x`"):
            kernels.range_(x[:3], gaps=x[1:])

    def test_steps_follow_a_value_that_changes(self) -> None:
        source = """kernel climb(n: i32, inout x: i32[N]) {
            require n <= N;
            scratch next: i32[N];
            for turn in 0..n {
                forall i in 0..N { next[i] = x[i] + turn; }
                swap(x, next);
            }
            for turn in 0..n { forall i in 0..n - turn { x[i] += 100; } }
        }"""
        climb = compiled("climb", source).climb
        for n in 3, 3, 0, 4, 1, 3:
            wanted = [n * (n - 1) // 2 + 100 * max(n - i, 0) for i in range(4)]
            assert_array_equal(climb(n, np.zeros(4, np.int32)), wanted)
        with self.assertRaisesRegex(kernels.ArgumentError, "does not hold, with n = 5"):
            climb(5, np.zeros(4, np.int32))

    def test_a_fault_can_be_left_for_a_later_wait(self) -> None:
        host = kernels.host_of()
        x, at = (cla.to_device(host.queue, np.array([it], np.int32)) for it in (1, 7))
        with host.deferring_faults():
            kernels.gather(x, at)
            kernels.divide(x - 1)
        with self.assertRaisesRegex(kernels.FaultError, "index 7 is out of range"):
            host.wait()
        host.wait()

    def test_a_call_never_takes_another_threads_fault(self) -> None:
        host = kernels.host_of()
        x, at = (cla.to_device(host.queue, np.array([it], np.int32)) for it in (1, 7))
        with host.deferring_faults(), ThreadPoolExecutor() as pool:
            kernels.gather(x, at)
            pool.submit(kernels.gather, x, x - 1).result()
            self.assertRaisesRegex(kernels.FaultError, "index 7", host.wait)

    def test_preparing_launches_nothing_and_profiling_times_each_launch(self) -> None:
        host = kernels.host_of()
        x = cla.to_device(host.queue, np.array([2, 1], np.int32))
        with host.profiling() as launches:
            with host.preparing():
                kernels.sort(x)
            self.assertEqual((launches, x.get().tolist()), ([], [2, 1]))
            kernels.sort(x)
        self.assertEqual([(it.label, it.seconds > 0) for it in launches], [("forall i", True)])

    def test_other_threads_are_profiled_and_never_just_prepare(self) -> None:
        host, x = kernels.host_of(), np.array([2, 1], np.int32)
        with host.profiling() as launches, host.preparing():
            worker = threading.Thread(target=kernels.sort, args=[x], daemon=True)
            worker.start()
            worker.join(timeout=120)
            self.assertEqual((len(launches), x.tolist()), (1, [1, 2]))

    def test_mapping_a_constant_drops_its_forms(self) -> None:
        source = """kernel dot_all(w: i32[N], x: i32[N], out y: i32[N]) {
            let doubled = [sum(w[k] for k in 0..N) + w[i] for i in 0..N];
            y = [sum(doubled[k] * x[i] for k in 0..N) for i in 0..N];
        }"""
        module, x = compiled("mapped", source), np.ones(2, np.int32)
        w = (host := module.host_of()).constant(x)
        self.assertEqual((module.dot_all(w, x).get().tolist(), host.kept_bytes > 0), ([6, 6], True))
        mapped = w.map_to_host()
        mapped[:] = 2
        mapped.base.release(host.queue)
        self.assertEqual(module.dot_all(w, x).get().tolist(), [12, 12])

    def test_an_out_of_order_queue_runs_in_order(self) -> None:
        order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        usual = kernels.default_queue()
        queue = cl.CommandQueue(usual.context, properties=usual.device.queue_properties & order)
        values = np.arange(9, dtype=np.int32)
        assert_array_equal(kernels.sort(values[::-1].copy(), queue=queue), values)

    def test_modules_share_their_queue_and_exceptions(self) -> None:
        other = compiled("other", "kernel host_of() {}")
        for name in "ArgumentError", "DriverError", "FaultError", "UnsupportedError":
            self.assertIs(getattr(other, name), getattr(kernels, name))
        self.assertIs(other.host_of_(), kernels.host_of())
        self.assertIsNone(other.host_of())

    def test_functions_modules_and_faults_pickle(self) -> None:
        script = """if True:
            import pickle, sys, numpy
            module, add, fault = pickle.load(sys.stdin.buffer)
            assert isinstance(fault, module.FaultError) and fault.line == 3
            print(add(*[numpy.ones(1, numpy.int32)] * 2))"""
        sent = pickle.dumps((kernels, kernels.add, kernels.FaultError("", "k.qn", 3)))
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script], input=sent), b"[2]\n")

    def test_a_forked_process_is_refused_rather_than_left_to_hang(self) -> None:
        ones = [np.ones(1, np.int32)] * 2
        kernels.add(*ones)
        if not (child := os.fork()):
            try:
                kernels.add(*ones)
            except kernels.UnsupportedError as error:
                os._exit(7 if "use `spawn`" in str(error) else 1)
            os._exit(0)
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), 7)

    def test_a_binary_is_asked_for_only_once_its_queue_is_idle(self) -> None:
        driver = mock.MagicMock()
        driver.program.get_info.side_effect = OSError
        kernels._UNSAVED.append((driver.queue, driver.program, mock.MagicMock()))
        kernels._save_programs()
        self.assertEqual([it[0] for it in driver.mock_calls], ["queue.finish", "program.get_info"])

    def test_the_commands_bundles_count_towards_the_caches_limit(self) -> None:
        driver = mock.MagicMock()
        driver.program.get_info.return_value = [b"binary"]
        with tempfile.TemporaryDirectory() as folder:
            bundle, other, new = (
                pathlib.Path(folder, f"{'0' * 64}.{kind}") for kind in ("bundle", "txt", "program")
            )
            for path in bundle, other:
                path.write_bytes(bytes(100))
                os.utime(path, (0, 0))
            kernels._UNSAVED.append((driver.queue, driver.program, new))
            with mock.patch.object(kernels, "_CACHE_LIMIT", 100):
                kernels._save_programs()
            self.assertEqual(set(new.parent.iterdir()), {other, new})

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
    # A kernel that the driver refuses must not pass on the strength of another.
    warnings.filterwarnings("error", ".*; trying ")
    cases.run_all()
    unittest.main()

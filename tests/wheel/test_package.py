"""The installed `quern` package. `scripts/check-install` runs this outside the checkout."""

import inspect
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import quern

SCALE = """
const GAIN: i32 = 2;
const NEGATES: bool = false;
fn gained(x: i32) -> i32 { if NEGATES { -GAIN * x } else { GAIN * x } }
/// Multiplies by the gain, × 1 or × −1.
map scale(x: i32) -> i32 { gained(x) }
kernel max(x: i32[N], at: i32, out y: i32[]) { y[] = x[at]; }
"""
ONE_TWO = np.array([1, 2], np.int32)


class Package(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(" and spaces")))

    def test_text_gives_documented_functions_with_types(self) -> None:
        kernels = quern.compile(SCALE)
        self.assertEqual(kernels.scale(ONE_TWO).tolist(), [2, 4])
        self.assertIn("× 1 or × −1", kernels.scale.__doc__)
        self.assertIn("np.int32", inspect.signature(kernels.scale).parameters["x"].annotation)
        self.assertIn("def scale(", inspect.getsource(kernels.scale))
        self.assertIs(quern.compile(SCALE), kernels)

    def test_a_file_is_compiled_as_it_now_is(self) -> None:
        file, parts = self.folder / "my.kernels.qn", self.folder / "parts"
        parts.mkdir()
        (parts / "scale.qn").write_text(SCALE, "utf-8")
        file.write_text("")
        self.assertFalse(hasattr(quern.load(file), "again"))
        file.write_text('import "scale.qn"; map again(x: i32) -> i32 { gained(x) }')
        kernels = quern.load(file, include=[parts], defines={"GAIN": 5, "NEGATES": True})
        self.assertEqual(pickle.loads(pickle.dumps(kernels.again))(ONE_TWO).tolist(), [-5, -10])

    def test_errors_are_exceptions_with_positions(self) -> None:
        forced = mock.patch.dict(os.environ, CLICOLOR_FORCE="1")
        with forced, self.assertRaises(quern.CompileError) as raised:
            quern.compile("map f(x: f32) -> f32 {\n  y\n}")
        error = pickle.loads(pickle.dumps(raised.exception))
        self.assertRegex(str(error), r"(?s)^error\[E0101\]: unknown name `y`.*2 │   y")
        found = [(it.code, it.line, it.column) for it in error.diagnostics]
        self.assertEqual(found, [("E0101", 2, 3)])

    def test_warnings_point_at_the_caller(self) -> None:
        with self.assertWarnsRegex(quern.CompileWarning, "unused variable `q`") as warned:
            quern.compile("map f(x: f32) -> f32 { let q = 1; x }")
        self.assertEqual(warned.filename, __file__)

    def test_wrong_calls_name_their_cause(self) -> None:
        self.assertRaises(FileNotFoundError, quern.load, self.folder / "absent.qn")
        self.assertRaisesRegex(quern.CompileError, "cannot read", quern.load, self.folder)
        self.assertRaisesRegex(TypeError, "`quern.load`", quern.compile, self.folder)
        self.assertRaisesRegex(TypeError, "takes a list", quern.compile, SCALE, include="parts")
        self.assertRaisesRegex(quern.CompileError, "--flot", quern.compile, SCALE, flags=["--flot"])

    def test_functions_run_in_a_process_that_never_compiled_them(self) -> None:
        kernels = quern.compile(SCALE)
        worker = """if True:
            import pickle, sys
            kernels, function, x = pickle.load(sys.stdin.buffer)
            assert function is kernels.max
            try:
                function(x, 2)
            except kernels.FaultError as fault:
                pickle.dump((kernels.scale(x), fault), sys.stdout.buffer)
        """
        task = pickle.dumps((kernels, kernels.max, ONE_TWO))
        answer = subprocess.check_output([sys.executable, "-c", worker], input=task)
        scaled, fault = pickle.loads(answer)
        self.assertEqual(scaled.tolist(), [2, 4])
        self.assertIsInstance(fault, quern.compile("").FaultError)
        self.assertEqual(fault.line, 7)


if __name__ == "__main__":
    unittest.main()

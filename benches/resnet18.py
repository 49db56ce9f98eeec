"""Times examples/resnet18 beside tinygrad on the same OpenCL device, and ONNX Runtime on the CPU.

It needs `scripts/setup --bench`, and the weights and the build that `examples/resnet18/run` makes.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from comparison.timing import side_by_side, timer

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "examples/resnet18"))

import reference

Run = Callable[[], Any]


def network(weights: Any, x: Any, operator: Callable[..., Any]) -> Any:
    """ResNet-18 in ONNX's operators, with each batch normalisation folded in, as in the example."""

    def conv(x: Any, name: str, norm: str, stride: int) -> Any:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        w = weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        return operator("Conv", x, w, bias, strides=[stride] * 2, pads=[w.shape[2] // 2] * 4)

    x = operator("Relu", conv(x, "conv1", "bn1", 2))
    x = operator("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in reference.BLOCKS:
        halves = f"{block}.downsample.0.weight" in weights
        y = operator("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        if halves:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = operator("Relu", operator("Add", conv(y, f"{block}.conv2", f"{block}.bn2", 1), x))
    x = operator("Flatten", operator("GlobalAveragePool", x))
    return operator("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)


def onnx_runtime(weights: Any, picture: Any) -> Run:
    import onnxruntime  # type: ignore
    from onnx import TensorProto, helper, numpy_helper  # type: ignore

    nodes: list[Any] = []
    constants: list[Any] = []

    def named(value: Any) -> str:
        if isinstance(value, str):
            return value
        constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
        return constants[-1].name

    def operator(kind: str, *inputs: Any, **attributes: Any) -> str:
        output = f"value{len(nodes)}"
        nodes.append(helper.make_node(kind, list(map(named, inputs)), [output], **attributes))
        return output

    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, picture.shape)
    y = helper.make_tensor_value_info(network(weights, "x", operator), TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "resnet18", [x], [y], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": picture})[0]


def tinygrad(weights: Any, picture: Any) -> Run:
    """Set BEAM=2 to have it search for schedules."""
    os.environ.update(DEV="CL")
    from tinygrad import Tensor, TinyJit  # type: ignore

    operators: dict[str, Callable[..., Any]] = {
        "Conv": lambda x, w, bias, strides, pads: x.conv2d(w, bias, stride=strides, padding=pads),
        "MaxPool": lambda x, kernel_shape, strides, pads: x.max_pool2d(
            kernel_shape, strides, padding=pads
        ),
        "Relu": lambda x: x.relu(),
        "Add": lambda x, y: x + y,
        "GlobalAveragePool": lambda x: x.mean((2, 3)),
        "Flatten": lambda x: x.flatten(1),
        "Gemm": lambda x, w, bias, transB: x @ w.T + bias,
    }
    uploaded: dict[bytes, Any] = {}

    def resident(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if value.tobytes() not in uploaded:
            uploaded[value.tobytes()] = Tensor(value.copy()).realize()
        return uploaded[value.tobytes()]

    def operator(kind: str, *inputs: Any, **attributes: Any) -> Any:
        return operators[kind](*map(resident, inputs), **attributes)

    step, x = TinyJit(lambda x: network(weights, x, operator).realize()), resident(picture)
    # The third call is the first that replays the captured kernels.
    for _ in range(2):
        step(x)
    return lambda: step(x).numpy()


def main() -> None:
    peers = {"onnxruntime": onnx_runtime, "tinygrad": tinygrad}
    store = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "quern-resnet18"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", default=str(ROOT / "target/release/examples/resnet18"))
    parser.add_argument("--weights", default=str(store / "model.safetensors"))
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    file, weights = str(ROOT / "examples/ink/coffee.jpg"), reference.load(arguments.weights)
    picture = reference.prepare(file, 224)
    expected = reference.forward(weights, picture)

    def quern() -> float:
        command = [arguments.example, file, "--weights", arguments.weights, "--runs", "10"]
        output = subprocess.check_output(command, text=True)
        return float(re.findall(r"([\d.]+) ms +whole network", output)[0])

    timers: dict[str, Callable[[], float]] = {"quern": quern}
    for name in arguments.peers:
        run = peers[name](weights, np.ascontiguousarray(picture[None], np.float32))
        np.testing.assert_allclose(run()[0], expected, atol=1e-3, err_msg=name)
        timers[name] = timer(run)
    for name, milliseconds in side_by_side(timers, arguments.rounds).items():
        print(f"{milliseconds:8.1f} ms  {name}")


if __name__ == "__main__":
    main()

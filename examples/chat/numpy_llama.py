"""A Llama in NumPy, with no cache and no blocks, to hold the logits of `chat --trace` to.

usage: numpy_llama.py FOLDER TRACE [GGUF]

With a GGUF file, the weights are those that it holds, and the folder gives only the configuration.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

# The root mean square of the errors, over the logits' own deviation, that keys and values in `f16`
# may cause. Rounded activations may add twice what they add here.
TOLERANCE = 2e-3


def read_safetensors(folder: Path) -> dict[str, Floats]:
    """They must be `bf16`, which NumPy lacks."""
    tensors: dict[str, Floats] = {}
    for file in sorted(folder.glob("*.safetensors")):
        data = file.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        for name, it in json.loads(data[8:start]).items():
            if name != "__metadata__":
                first, end = it["data_offsets"]
                halves = np.frombuffer(data, "<u2", (end - first) // 2, start + first)
                tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(it["shape"])
    return tensors


def frequencies(config: Any, head: int) -> Floats:
    plain: Floats = config["rope_theta"] ** -(np.arange(0, head, 2) / head)
    if not (scaling := config.get("rope_scaling")):
        return plain
    turns = scaling["original_max_position_embeddings"] * plain / (2 * np.pi)
    ends = scaling["low_freq_factor"], scaling["high_freq_factor"]
    return plain * np.interp(turns, ends, (1 / scaling["factor"], 1))


def rounded(x: Floats) -> Floats:
    """To eight bits, with a scale for each 32, as activations are beside blocks of weights."""
    kind = gguf.GGMLQuantizationType.Q8_0
    return gguf.dequantize(gguf.quantize(x.astype(np.float32), kind), kind).astype(np.float64)


def forward(
    config: Any,
    weights: dict[str, Floats],
    tokens: list[int],
    is_gguf: bool,
    operand: Callable[[Floats], Floats],
) -> Floats:
    """The activations from which each token's logits follow."""
    heads, count = config["num_attention_heads"], len(tokens)
    head = config.get("head_dim", config["hidden_size"] // heads)
    turn = np.exp(1j * np.outer(np.arange(count), frequencies(config, head)))
    future = np.triu(np.full((count, count), -np.inf), 1)

    def norm(x: Floats, name: str) -> Floats:
        scale: Floats = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return operand(x / scale * weights[name])

    def by_head(x: Floats) -> Floats:
        split = x.reshape(count, -1, head).swapaxes(0, 1)
        return np.repeat(split, heads // len(split), 0)

    def rotated(x: Floats) -> Any:
        real, imaginary = (x[..., ::2], x[..., 1::2]) if is_gguf else np.split(x, 2, -1)
        return (real + 1j * imaginary) * turn

    x: Floats = weights["token_embd"][tokens].astype(np.float64)
    for layer in (f"blk.{number}." for number in range(config["num_hidden_layers"])):
        a = norm(x, layer + "attn_norm")
        q, k, v = (by_head(a @ weights[f"{layer}attn_{it}"].T) for it in "qkv")
        scores = (rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / np.sqrt(head) + future
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + operand(mixed.swapaxes(0, 1).reshape(count, -1)) @ weights[layer + "attn_output"].T
        a = norm(x, layer + "ffn_norm")
        gate, up = (a @ weights[f"{layer}ffn_{it}"].T for it in ("gate", "up"))
        x = x + operand(gate / (1 + np.exp(-gate)) * up) @ weights[layer + "ffn_down"].T
    return norm(x, "output_norm")


def check(folder: Path, trace: Any, file: Path | None) -> None:
    config, has_blocks = json.loads((folder / "config.json").read_text(encoding="utf-8")), False
    if file:
        tensors = gguf.GGUFReader(file).tensors
        weights = {
            it.name.removesuffix(".weight"): gguf.dequantize(it.data, it.tensor_type) for it in tensors
        }
        has_blocks = any(it.tensor_type.name.startswith("Q") for it in tensors)
    else:
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
        stored = read_safetensors(folder).items()
        weights = {str(names.get_name(name.removesuffix(".weight"))): it for name, it in stored}
    answer, found = zip(*trace["steps"], strict=True)
    tokens, head = [*trace["prompt"], *answer[:-1]], weights.get("output", weights["token_embd"])

    def logits(operand: Callable[[Floats], Floats]) -> Floats:
        return forward(config, weights, tokens, bool(file), operand)[-len(answer) :] @ head.T

    def error(rows: Any) -> float:
        return float((np.sqrt(((rows - wanted) ** 2).mean(-1)) / wanted.std(-1)).max())

    wanted = logits(np.asarray)
    worst, most = error(found), TOLERANCE + (2 * error(logits(rounded)) if has_blocks else 0)
    print(f"the worst of {len(answer)} rows of logits is off by {worst:.1e} of its deviation")
    sys.exit(None if worst <= most else f"the most allowed is {most:.1e}")


if __name__ == "__main__":
    traced = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
    check(Path(sys.argv[1]), traced, Path(sys.argv[3]) if sys.argv[3:] else None)

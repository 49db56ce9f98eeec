"""Attention in several spellings, for many tokens and for one."""

import numpy as np

from .quern import Subject
from .report import header, row
from .suite import Settings
from .timing import side_by_side
from .workload import Array, Workload, floats

SPELLINGS = {
    "plain": ["plain", "plain_f16", "comprehensions", "masked", "online"],
    "token": ["token", "token_online"],
}
"""The kernels of `attention.qn`, by the one that they are compared with."""


def attend(q: Array, k: Array, v: Array) -> Array:
    """Each query sees the keys up to its own, and the last sees them all."""
    queries = q.reshape(len(q), -1, q.shape[-1])
    scores = queries @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])
    weights = np.tril(np.exp(scores), k.shape[1] - queries.shape[1])
    return np.reshape(weights @ v / weights.sum(-1, keepdims=True), q.shape)


def workload(kernel: str, large: bool) -> Workload:
    is_token = kernel in SPELLINGS["token"]
    heads, tokens = 32 if large else 8, 2048 if large or is_token else 512
    stored = np.float16 if kernel.endswith("f16") else np.float32
    inputs: dict[str, Array | str] = {
        "q": floats(heads, 64) if is_token else floats(heads, tokens, 64),
        **{name: floats(heads, tokens, 64).astype(stored) for name in "kv"},
        **({"n": str(tokens)} if is_token else {}),
    }
    return Workload("attention.qn", kernel, inputs, "y", attend)


def attention(settings: Settings) -> int:
    """Each spelling's time over that of the plain form."""
    header("Spelling", "ms", "time over plain", "variants")
    for plain, kernels in SPELLINGS.items():
        subjects = {it: Subject(workload(it, settings.large), *settings.flags) for it in kernels}
        times = side_by_side({name: it.timer() for name, it in subjects.items()}, settings.rounds)
        for name, time in times.items():
            variants = ", ".join(subjects[name].variants)
            row(name, f"{time:.2f}", f"{time / times[plain]:.2f}", variants)
    return 0

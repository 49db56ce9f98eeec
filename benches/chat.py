"""Times examples/chat beside llama.cpp, on the same cores and GGUF files, and compares their logits."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from comparison.report import header, row
from comparison.workload import BENCHES

# With SmolLM2's tokeniser, this is 256 tokens.
PROMPT = " The mill by the river ground the wheat of three towns into fine white flour." * 16
ANSWER, RUNS = 129, 3


@dataclass
class Outcome:
    prefill: float
    decoding: float
    megabytes: float


def measure(*command: object) -> Outcome:
    """The first answer pays for loading, so the rates are the medians of those after it."""
    words = ["/usr/bin/time", "--format", "peak %M", *map(str, command)]
    said = subprocess.run(words, check=True, capture_output=True, text=True, errors="replace").stderr
    rates = re.findall(r"prompt of 256 tokens at (\S+) a second, then \d+ tokens at (\S+)", said)
    prefill, decoding = (statistics.median(map(float, it)) for it in zip(*rates[1:], strict=True))
    return Outcome(prefill, decoding, int(said.split()[-1]) / 1024)


def build_peer(folder: Path) -> Path:
    packages, peer = Path(sysconfig.get_path("platlib")), folder / "llama_cpp"
    flags = [f"-I{packages}/include", f"-L{packages}/lib", f"-Wl,-rpath,{packages}/lib", "-lllama"]
    subprocess.run(["cc", "-O2", "-Wno-deprecated-declarations", BENCHES / "peers/llama_cpp.c", "-o", peer, *flags], check=True)
    return peer


def compare(kind: str, options: argparse.Namespace, peer: Path, folder: Path) -> None:
    model, logits, trace = folder / f"{kind}.gguf", folder / "logits", folder / "trace.json"
    convert = BENCHES.parent / "examples/chat/convert.py"
    subprocess.run([sys.executable, "-B", convert, options.model, kind, model], check=True)
    chat = [options.chat, "--model", model, "--bundle", folder / f"{kind}.qnb", "--temperature", "0"]
    subprocess.run([*chat, "--raw", PROMPT, "--tokens", "1", "--trace", trace], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as empty:
        cold, start = os.environ | {"QUERN_CACHE": "off", "POCL_CACHE_DIR": empty}, time.perf_counter()
        subprocess.run([*chat, "Hello", "--tokens", "1"], check=True, capture_output=True, env=cold)
        first = time.perf_counter() - start

    ours = [*chat, "--raw", PROMPT, "--endless", "--tokens", ANSWER, "--runs", RUNS]
    theirs = [peer, model, PROMPT, ANSWER, RUNS, len(os.sched_getaffinity(0)), logits]
    sides = zip(*[(measure(*ours), measure(*theirs)) for _ in range(options.rounds)], strict=True)
    cells = [
        (max(it.decoding for it in side), max(it.prefill for it in side), side[0].megabytes)
        for side in sides
    ]
    found, wanted = json.loads(trace.read_text())["steps"][0][1], np.fromfile(logits, np.float32)
    error = np.sqrt(((found - wanted) ** 2).mean()) / wanted.std()
    pairs = (f"{a:.0f} / {b:.0f} = {a / b:.2f}" for a, b in zip(*cells, strict=True))
    row(f"`{kind}`", *pairs, f"{first:.2f}", f"{error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chat", required=True, help="the example's binary")
    parser.add_argument("--model", required=True, help="the folder of SmolLM2")
    parser.add_argument("--types", default="F16,Q8_0,Q4_0")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        peer = build_peer(Path(name))
        header("Weights", "Decoding, tokens/s", "Prefill, tokens/s", "Peak MB", "First token, s", "Logits")
        for kind in options.types.split(","):
            compare(kind, options, peer, Path(name))


if __name__ == "__main__":
    main()

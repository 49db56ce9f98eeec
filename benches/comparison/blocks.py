"""Narrow and quantised matrices times vectors, beside the bytes a second that `matvec` reads."""

from .suite import NARROW, SUITE, Case

RECORD_BYTES = {"q4": 18, "q8": 34}
CODES = {"q4": "16xu8", "q8": "32xi8"}


def case(name: str, kernel: str, inputs: str) -> Case:
    return Case("blocks", name, kernel, inputs, inputs, "blocks.qn")


def activations(is_quantised: bool, blocks: int, rows: str = "") -> str:
    return f"{rows}{blocks}x34xu8" if is_quantised else f"{rows}{32 * blocks}xf32"


def one_row() -> list[Case]:
    cases = [it for it in SUITE if it.kernel.startswith("matvec") and it.name in NARROW]
    for kind, size in RECORD_BYTES.items():
        apart, records = f"16384x128xf16 16384x128x{CODES[kind]}", f"16384x128x{size}xu8"
        inputs = {
            f"matvec_{kind}": f"{apart} 4096xf32",
            f"matvec_{kind}_i8": f"{apart} 128xf32 4096xi8",
            f"records_{kind}": f"{records} {activations(False, 128)}",
            f"records_{kind}_i8": f"{records} {activations(True, 128)}",
            f"flat_{kind}": f"{records} {activations(False, 128)}",
        }
        cases += [case(name, name, text) for name, text in inputs.items() if name not in NARROW]
    return cases


def many_rows(count: int) -> list[Case]:
    """A layer of a small language model, for that many tokens."""
    inputs = {f"rows_{kind}": f"1536x576x{kind} {count}x576xf32" for kind in ("f16", "bf16")}
    for kind, size in RECORD_BYTES.items():
        for suffix in "", "_i8":
            x = activations(bool(suffix), 18, f"{count}x")
            inputs[f"rows_{kind}{suffix}"] = f"1536x18x{size}xu8 {x}"
    return [case(f"{kernel}_{count}", kernel, text) for kernel, text in inputs.items()]


BLOCKS = one_row() + many_rows(8) + many_rows(256)

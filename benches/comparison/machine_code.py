"""What OpenCL C becomes on an NVIDIA GPU, with no GPU: clang, then NVIDIA's assembler.

The driver's own front end is another build of LLVM, so this is a close guide, and never a timing.
"""

import re
import subprocess
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CLANG = [
    *("clang-22", "--target=nvptx64-nvidia-nvcl", "-march=sm_90", "-nogpulib", "-cl-std=CL1.2"),
    *("-Xclang", "-target-feature", "-Xclang", "+ptx80", "-w", "-O3", "-S"),
    "-DQUERN_DP4A",  # as a host would on such a device
]
LIBCLC = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
ARITHMETIC = re.compile(r"FFMA|FADD|FMUL|FMNMX|HFMA2|HMMA|IMMA|IDP")
COLUMNS = ("Kernel", "registers", "stack", "local", "global loads", "busiest loop")


@dataclass
class Kernel:
    name: str
    registers: int
    stack_bytes: int
    local_bytes: int
    loads: Counter[int]
    """The instructions that load from global memory, by their width in bits."""
    loop: Counter[str]
    """The opcodes of the innermost loop with the most arithmetic, or else of the whole."""

    def cells(self) -> tuple[object, ...]:
        """One for each of `COLUMNS`."""
        size = self.loop.total()
        loads = ", ".join(f"{count} of {bits} bits" for bits, count in sorted(self.loads.items()))
        mix = ", ".join(f"{op} {100 * count // size}%" for op, count in self.loop.most_common(4))
        sizes = self.registers, self.stack_bytes, self.local_bytes
        return self.name, *sizes, loads, f"{size}: {mix}"


def nvidia_file(pattern: str) -> Path:
    found = next((Path(sysconfig.get_path("purelib")) / "nvidia").rglob(pattern), None)
    if found is None:
        raise RuntimeError(f"NVIDIA's {pattern} was not found: run `scripts/setup --suite`")
    return found


def run(*command: str | Path) -> str:
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def read(listing: str) -> tuple[list[str], list[list[str]]]:
    """A kernel's opcodes, and those of each of its innermost loops."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.search(r"\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", line):
            opcodes.append(found[1])
            target = re.search(r"BRA.*\((\.L_\w+)\)", line)
            # Every kernel ends with a jump to itself, which is no loop.
            if target and labels.get(target[1], len(opcodes)) < len(opcodes) - 1:
                loops.append(range(labels[target[1]], len(opcodes)))
    inner = (
        a for a in loops if not any(b != a and b.start in a and b.stop <= a.stop for b in loops)
    )
    return opcodes, [opcodes[loop.start : loop.stop] for loop in inner]


def load_bits(opcode: str) -> int:
    width = re.search(r"\.[US]?(128|64|16|8)\b", opcode)
    return int(width[1]) if width else 32


def figure(report: str, word: str) -> int:
    """The assembler leaves out those that are zero."""
    found = re.search(rf"(\d+) (?:bytes )?{word}", report)
    return int(found[1]) if found else 0


def kernels(source: str, flags: Sequence[str] = ()) -> Iterator[Kernel]:
    command: list[str | Path] = [*CLANG, *flags]
    for library in LIBCLC, nvidia_file("libdevice*.bc"):
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    with tempfile.TemporaryDirectory() as folder:
        text, ptx, binary = (Path(folder, f"kernels.{kind}") for kind in ("cl", "ptx", "cubin"))
        text.write_text(source)
        run(*command, text, "-o", ptx)
        log = run(nvidia_file("ptxas"), "-arch=sm_90", "-v", ptx, "-o", binary)
        parts = re.split(r"\n\.text\.(\w+):", run(nvidia_file("nvdisasm"), "-c", binary))
    listings = dict(zip(parts[1::2], parts[2::2], strict=True))
    for report in log.split("Compiling entry function '")[1:]:
        name = report.partition("'")[0]
        opcodes, loops = read(listings[name])
        busiest = max(loops or [opcodes], key=lambda loop: len(ARITHMETIC.findall(" ".join(loop))))
        registers, stack, local = (figure(report, word) for word in ("registers", "stack", "smem"))
        loads = Counter(load_bits(opcode) for opcode in opcodes if opcode.startswith("LDG"))
        mix = Counter(opcode.partition(".")[0] for opcode in busiest)
        yield Kernel(name, registers, stack, local, loads, mix)

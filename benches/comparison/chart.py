"""Draws the times of the peers table as speeds relative to hand scheduling."""

from collections.abc import Mapping
from pathlib import Path

SERIES = {
    "plain": ("Plain OpenCL C", "#b8bcc4"),
    "clblast": ("CLBlast", "#9db8a0"),
    "tinygrad": ("tinygrad, BEAM=2", "#d9c18a"),
    "quern": ("Quern", "#3b78c3"),
    "tuned": ("Quern, tuned", "#173f73"),
}


def draw(times: Mapping[str, Mapping[str, float]], device: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    shown = [name for name in SERIES if any(name in row for row in times.values())]
    width = 0.8 / len(shown)
    for number, name in enumerate(shown):
        bars = [(x, row["hand"] / row[name]) for x, row in enumerate(times.values()) if name in row]
        places = [x - 0.4 + width * (number + 0.5) for x, _ in bars]
        label, colour = SERIES[name]
        axes.bar(places, [speed for _, speed in bars], width, label=label, color=colour)
    axes.axhline(1, color="black", linewidth=0.8, label="Hand-scheduled OpenCL C")
    axes.set_xticks(range(len(times)), list(times))
    axes.set_ylabel("Speed relative to hand scheduling")
    axes.set_title(device, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "quern"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})

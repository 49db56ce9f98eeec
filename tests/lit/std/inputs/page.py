"""Holds `docs/standard-library.md` to the comments in `std/`, or with QUERN_BLESS rewrites it."""

import os
import re
import sys
from pathlib import Path

MARKER = "<!-- The rest comes from std/. QUERN_BLESS=1 cargo test rewrites it. -->\n"

ITEM = re.compile(r"^((?:///.*\n)*)(?:fn ([a-z][^{]*?) \{|(struct [A-Z][^}]*\}))", re.MULTILINE)
"""A public item's comment, and its declaration."""


def prose(comment: str) -> str:
    return " ".join(line.lstrip("/").strip() for line in comment.splitlines())


def section(file: Path) -> str:
    heading, code = file.read_text().split("\n\n", 1)
    rows: list[tuple[list[str], str]] = []
    for comment, function, struct in ITEM.findall(code):
        # An overload with no comment shares that of the one before.
        if comment:
            rows.append(([], prose(comment)))
        rows[-1][0].append(f"`{' '.join((function or struct).split())}`")
    table = "".join(f"| {'<br>'.join(forms)} | {meaning} |\n" for forms, meaning in rows)
    return (
        f"\n## `std/{file.name}`\n\n{prose(heading)}\n\n| Item | Meaning |\n| --- | --- |\n{table}"
    )


root = Path(sys.argv[1])
page = root / "docs/standard-library.md"
introduction = page.read_text().split(MARKER)[0]
current = introduction + MARKER + "".join(map(section, sorted(root.glob("std/*.qn"))))
if "QUERN_BLESS" in os.environ:
    page.write_text(current)
elif page.read_text() != current:
    sys.exit(f"{page} is out of date: run this test with QUERN_BLESS=1")

"""Writes the LaTeX that `run` leaves behind without being asked, and never over a user's own edits."""

import hashlib
from itertools import chain, count
from pathlib import Path

from evfi_bench.files import write_text


def write_generated(path: Path, latex: str) -> Path:
    """Write to `path`, or to NAME-2 and so on if that holds anything but an untouched earlier table."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    free = next(candidate for candidate in chain([path], others) if _is_replaceable(candidate))
    write_text(free, _signature(latex) + latex)
    return free


def _signature(latex: str) -> str:
    checksum = hashlib.sha256(latex.encode()).hexdigest()[:12]
    return f"% Written by evfi-bench ({checksum}). Its next run replaces this file, unless you edit it.\n"


def _is_replaceable(path: Path) -> bool:
    if not path.exists():
        return True
    first_line, _, latex = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return f"{first_line}\n" == _signature(latex)

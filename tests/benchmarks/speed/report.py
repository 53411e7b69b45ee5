"""Clocks, Markdown tables and targets."""

import re
import statistics
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    what: str
    figure: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self):
        return self.figure >= self.at_least if self.at_most is None else self.figure <= self.at_most


def timed(function, *arguments, **keywords):
    """The result, and the seconds that it took."""
    began = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - began


def median_s(action, repeats):
    return statistics.median(timed(action)[1] for _ in range(repeats))


def memory_mib(kind, pid="self"):
    """`kind` is VmRSS for what is resident now, or VmHWM for its peak."""
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextmanager
def table(*headings):
    """Yields the function that prints a row."""

    def row(*cells):
        print("| " + " | ".join(map(_shown, cells)) + " |", flush=True)

    row(*headings)
    row(*["---"] * len(headings))
    yield row
    print()


def print_targets(targets):
    print("## targets\n")
    with table("Target", "Limit", "Measured", "") as row:
        for target in targets:
            least, most = target.at_least, target.at_most
            limit = f"at least {least:,g}" if most is None else f"at most {most:,g}"
            row(target.what, limit, target.figure, "met" if target.met else "**not met**")


def _shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.{0 if cell >= 100 else 1 if cell >= 10 else 2}f}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell

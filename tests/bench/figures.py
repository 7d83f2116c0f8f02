"""What a benchmark reports, and how it times things."""

import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

# Peers that Debian does not package, as install-peers leaves them.
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bellglass-bench"


@dataclass
class Figure:
    """Ours beside a peer's, in one unit. A target bounds ours/theirs, or with no peer ours."""

    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float = 0
    at_most: float | None = None
    at_least: float | None = None

    def cells(self):
        value = self.ours / self.theirs if self.peer else self.ours
        unit = "x" if self.peer else f" {self.unit}"
        target, met = "", ""
        if self.at_most is not None:
            target, met = f"at most {number(self.at_most)}{unit}", value <= self.at_most
        if self.at_least is not None:
            target, met = f"at least {number(self.at_least)}{unit}", value >= self.at_least
        return [
            self.what,
            f"{number(self.ours)} {self.unit}",
            f"{self.peer}: {number(self.theirs)} {self.unit}" if self.peer else "",
            f"{value:.2f}x" if self.peer else "",
            target,
            {True: "met", False: "MISSED", "": ""}[met],
        ]


def tenfold(what, large, small, unit):
    """The cost of ten times the work, beside ten times the cost. The target allows for noise."""
    return Figure(what, large, unit, "ten times the smaller", 10 * small, at_most=1.25)


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(figures):
    rows = [["Measure", "bellglass", "Peer", "Ratio", "Target", ""], *(f.cells() for f in figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("| " + " | ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) + " |")


def elapsed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def race(*actions, rounds=15):
    """The median ms of each action. They take turns, so that noise falls on all alike."""
    times = [[elapsed_ms(action) for action in actions] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]

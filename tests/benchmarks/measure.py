"""Times each contender in a process of its own, and lays the results out as Markdown."""

import multiprocessing
import resource
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from evfi_bench.errors import EvfiError

HEADER = "| Work | Input | evfi-bench | Peers | Ratio | Target | Peak MB, ours / peer |\n|" + "---|" * 7
_SECONDS_OF_REPEATS, _MAX_REPEATS = 2.0, 200


class Job(NamedTuple):
    """`run` is timed. It returns how many of the row's units it did, or None for a plain duration."""

    run: Callable
    # False for a whole command, whose start-up is part of what is measured.
    warm_up: bool = True


class Result(NamedTuple):
    seconds: float
    amount: float | None
    peak_mb: float

    @property
    def cost(self):
        return self.seconds / (self.amount or 1)


@dataclass
class Row:
    work: str
    input: str
    # A contender is a function that sets up a Job, and is not timed itself.
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    # The least ratio to the fastest peer; with no peers, the most that `show` may give.
    target: float | None = None
    # "s", a rate such as "M events/s", or the name of an amount that is shown as it is.
    unit: str = "s"

    def show(self, result):
        if self.unit == "s":
            return (
                f"{_digits(result.seconds)} s"
                if result.seconds >= 1
                else f"{_digits(result.seconds * 1e3)} ms"
            )
        return f"{_digits(self.value(result))} {self.unit}"

    def value(self, result):
        return result.seconds if self.unit == "s" else 1 / result.cost if "/s" in self.unit else result.amount

    def markdown(self):
        ours = measure(self.ours)
        if isinstance(ours, str):
            return f"| {self.work} | {self.input} | {ours} | | | | |"
        peers = {name: measure(contender) for name, contender in self.peers.items()}
        shown = [
            f"{name} {peer if isinstance(peer, str) else self.show(peer)}" for name, peer in peers.items()
        ]
        ran = [peer for peer in peers.values() if isinstance(peer, Result)]
        ratio, target, memory = "", "", f"{ours.peak_mb:.0f}"
        if ran:
            fastest = min(ran, key=lambda peer: peer.cost)
            times = fastest.cost / ours.cost
            ratio, memory = f"{times:.1f}x", f"{memory} / {fastest.peak_mb:.0f}"
            target = f"{self.target:g}x {_verdict(times >= self.target)}" if self.target else ""
        elif self.target and not self.peers:
            is_rate, value = "/s" in self.unit, self.value(ours)
            met = value >= self.target if is_rate else value <= self.target
            target = f"{'at least' if is_rate else 'at most'} {self.target:g} {_verdict(met)}"
        cells = (self.work, self.input, self.show(ours), "; ".join(shown), ratio, target, memory)
        return f"| {' | '.join(cells)} |"


def in_new_process(function, *arguments):
    """Keeps each contender's imports, threads and memory apart from the others'."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@cache
def measure(contender):
    """A Result, or why there is none."""
    try:
        return in_new_process(_best_run, contender)
    except ModuleNotFoundError as error:
        return f"(needs {error.name})"
    except EvfiError as error:
        return f"({error})"
    except Exception as error:
        # One broken row should not cost the rest of a long run.
        traceback.print_exc()
        return f"(**failed**: {type(error).__name__})"


def _best_run(contender):
    job, runs = contender(), []
    if job.warm_up:
        job.run()
    while len(runs) < _MAX_REPEATS and sum(seconds for seconds, _ in runs) < _SECONDS_OF_REPEATS:
        start = time.perf_counter()
        amount = job.run()
        runs.append((time.perf_counter() - start, amount))
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Result(*min(runs, key=lambda run: run[0]), peak / (2**20 if sys.platform == "darwin" else 2**10))


def timed(function, *arguments, **keywords):
    """A Job for one call whose result does not matter."""

    def run():
        function(*arguments, **keywords)

    return Job(run)


def _verdict(met):
    return "met" if met else "**missed**"


def _digits(value):
    return f"{float(f'{value:.3g}'):g}"

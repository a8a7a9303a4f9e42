"""Faults of a real sensor, applied to stored events to test a method's robustness."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numba import njit

from evfi_bench.errors import EvfiError, unknown_name
from evfi_bench.events.stream import Events
from evfi_bench.store.reader import Sequence

MAX_NOISE_EVENTS = 100_000_000


@dataclass(frozen=True)
class Fault:
    axis_label: str
    # The level at which it changes nothing.
    neutral: float
    limits: tuple[float, float]
    sweep: tuple[float, ...]


FAULTS = {
    "threshold": Fault("Threshold (\N{MULTIPLICATION SIGN} stored)", 1, (1, 100), (1.5, 2, 3, 4)),
    "noise": Fault("Noise (events/pixel/s)", 0, (0, 1000), (10, 25, 50, 100)),
    "drop": Fault("Share of events dropped", 0, (0, 1), (0.25, 0.5, 0.75, 1)),
    "offset": Fault("Time offset (ms)", 0, (-10_000, 10_000), (0.5, 1, 2, 5)),
    "shift": Fault("Pixel shift (px)", 0, (-1000, 1000), (1, 2, 3, 4)),
    "flip": Fault("Share of polarities flipped", 0, (0, 1), ()),
}


def parse_perturbation(items: Iterable[str]) -> dict[str, float]:
    """Read `fault=level` items. A fault at its neutral level is left out."""
    levels = {}
    for item in items:
        name, _, text = (part.strip() for part in item.partition("="))
        if name not in FAULTS:
            raise unknown_name("perturbation", name, FAULTS)
        low, high = FAULTS[name].limits
        try:
            levels[name] = float(text)
        except ValueError:
            levels[name] = float("nan")
        if not low <= levels[name] <= high:
            raise EvfiError(f"{item}: expected {name}=LEVEL, with a level from {low:g} to {high:g}.")
    return {name: level for name, level in sorted(levels.items()) if level != FAULTS[name].neutral}


def sweep_levels(items: Iterable[str]) -> list[dict[str, float]]:
    """No fault, then one at a time. An item is `drop,shift` for the usual levels, or `drop=0.1,0.2`."""
    settings = []
    for item in list(items) or [name for name, fault in FAULTS.items() if fault.sweep]:
        names, _, given = item.partition("=")
        for name in map(str.strip, names.split(",")):
            usual = FAULTS[name].sweep if name in FAULTS else ()
            settings += [f"{name}={level}" for level in (given.split(",") if given or not usual else usual)]
    distinct = {tuple(parse_perturbation([setting]).items()): None for setting in settings}
    return [{}, *(dict(levels) for levels in distinct if levels)]


def perturbed_events(sequence: Sequence, t0_us: int, t1_us: int, levels: Mapping[str, float]) -> Events:
    """A window's events with the faults applied. They depend on nothing but the window and the levels."""
    late_us = round(levels.get("offset", 0) * 1000)
    events = sequence.window_events(t0_us - late_us, t1_us - late_us)
    if not levels:
        return events
    events = Events.unchecked(events.t_us + late_us, events.x, events.y, events.p)
    random = np.random.default_rng([zlib.crc32(sequence.name.encode()), t0_us % 2**64])
    if "threshold" in levels:
        events = coarsen(events, levels["threshold"], sequence.size, random)
    if "drop" in levels:
        events = events[random.random(len(events)) >= levels["drop"]]
    if "flip" in levels:
        flipped = random.random(len(events)) < levels["flip"]
        events = Events.unchecked(events.t_us, events.x, events.y, np.where(flipped, -events.p, events.p))
    if shift := levels.get("shift"):
        x = events.x + (int(shift) if shift == int(shift) else np.float32(shift))
        events = Events(events.t_us, x, events.y, events.p)[(x >= 0) & (x <= sequence.size[1] - 1)]
    if "noise" in levels:
        events = Events.concatenate([events, _noise(levels["noise"], sequence.size, t0_us, t1_us, random)])
    return events


def coarsen(events: Events, factor: float, size: tuple[int, int], random: np.random.Generator) -> Events:
    """The events of a sensor whose threshold is `factor` times as large, as far as these events tell."""
    height, width = size
    rows, columns = np.rint(events.y).clip(0, height - 1), np.rint(events.x).clip(0, width - 1)
    # A window does not open with every pixel at its reference level.
    levels = random.uniform(1 - factor, factor - 1, height * width)
    return events[
        _crossings(rows.astype(np.int64) * width + columns.astype(np.int64), events.p, levels, factor)
    ]


@njit(cache=True, nogil=True)
def _crossings(pixels: np.ndarray, p: np.ndarray, levels: np.ndarray, threshold: float) -> np.ndarray:
    fires = np.zeros(len(pixels), np.bool_)
    for index, pixel in enumerate(pixels):
        levels[pixel] += p[index]
        if levels[pixel] * p[index] >= threshold:
            levels[pixel] -= threshold * p[index]
            fires[index] = True
    return fires


def _noise(rate: float, size: tuple[int, int], t0_us: int, t1_us: int, random: np.random.Generator) -> Events:
    count = round(rate * size[0] * size[1] * (t1_us - t0_us) / 1e6)
    if count > MAX_NOISE_EVENTS:
        raise EvfiError(
            f"noise={rate:g} would add {count:,} events to a window; {MAX_NOISE_EVENTS:,} may be."
        )
    times = np.sort(random.integers(t0_us, t1_us, count)) + 1
    x, y, p = (random.integers(0, stop, count, dtype=np.int16) for stop in (size[1], size[0], 2))
    return Events(times, x, y, p)

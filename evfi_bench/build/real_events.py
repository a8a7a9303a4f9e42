"""Writes footage that has real events, checks them against the frames, and repairs a clear defect."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from evfi_bench.errors import EvfiError
from evfi_bench.events.alignment import Repair, check_alignment
from evfi_bench.events.stream import Events
from evfi_bench.sources.contract import Clip, Footage
from evfi_bench.sources.tree import about
from evfi_bench.store.writer import SequenceWriter, ShardWriter


def write_real(
    clip: Clip, footage: Footage, writer: ShardWriter, repair: bool
) -> tuple[SequenceWriter, Footage]:
    """The sealed sequence, and the footage whose `repairs` and `info` go with it.

    The check needs random access, so it reads back what was written. A repair then writes the clip again.
    """
    sequence = writer.begin()
    span_us = _write(sequence, footage)
    stored = sequence.seal()
    found = check_alignment(stored.frames, stored.t_us, stored.events)
    if repair and found.verdict == "unclear":
        raise EvfiError(f"{found.message} To convert it as it is, give --alignment report.")
    if repair and found.repair is not None:
        defects, t_us = found.repair, stored.t_us
        del stored
        writer.keep([])
        sequence, footage = writer.begin(), _repaired(clip.read(), defects, t_us, span_us)
        _write(sequence, footage)
        sequence.seal()
    footage.info["alignment"] = {**found.describe(), "repaired": repair and found.repair is not None}
    return sequence, footage


def _repaired(footage: Footage, defects: Repair, t_us: np.ndarray, span_us: list[int]) -> Footage:
    footage.events = (defects.apply(events, t_us) for events in footage.events or ())
    footage.repairs.append(f"undid {defects} in the events")
    before = _covered_frames(t_us, *span_us)
    after = _covered_frames(t_us, *defects.apply(Events(span_us, [0, 0], [0, 0], [1, 1]), t_us).t_us)
    start = after.start if after.start > before.start else 0
    stop = after.stop if after.stop < before.stop else len(t_us)
    if stop - start < len(t_us):
        footage.frames = islice(footage.frames, start, stop)
        footage.repairs.append(
            f"kept frames {start} to {stop - 1} of {len(t_us)}, which the moved events cover"
        )
    return footage


def _covered_frames(t_us: np.ndarray, first_us: int, last_us: int) -> range:
    """The frames whose intervals lie, all but a quarter, within a span of events."""
    quarters = np.diff(t_us) // 4
    return range(
        int((t_us[:-1] + quarters < first_us).sum()), int((t_us[1:] - quarters <= last_us).sum()) + 1
    )


def _write(sequence: SequenceWriter, footage: Footage) -> list[int]:
    """Returns the times of the first and last event."""
    for frame in footage.frames:
        with about(frame.origin):
            sequence.add_frame(frame.pixels, frame.t_us, frame.encoded)
    if len(sequence.t_us) < 2:
        raise EvfiError(f"expected at least two frames, found {len(sequence.t_us)}")
    height, width = sequence.size
    total = outside = 0
    span_us: list[int] = []
    for events in _merge_overlaps(footage.events or ()):
        span_us = [span_us[0] if span_us else int(events.t_us[0]), int(events.t_us[-1])]
        inside = (events.x >= 0) & (events.x <= width - 1) & (events.y >= 0) & (events.y <= height - 1)
        dropped = len(events) - int(np.count_nonzero(inside))
        sequence.add_events(events[inside] if dropped else events)
        total, outside = total + len(events), outside + dropped
    if outside > total * footage.max_outside_share:
        raise EvfiError(
            f"expected events within the {width}x{height} frames, found {outside} of {total} outside. "
            "Their scale is wrong, or they are another camera's and need a homography."
        )
    if outside:
        footage.repairs.append(f"dropped {outside} of {total} events, which lie outside the frame")
    footage.info["events_outside_frame"] = outside
    _check_span(sequence.t_us, span_us, footage)
    sequence.add_truth(footage.flows, footage.tracks)
    return span_us


def _check_span(t_us: list[int], span_us: list[int], footage: Footage) -> None:
    if not span_us:
        return
    if span_us[1] <= t_us[0] or span_us[0] > t_us[-1]:
        raise EvfiError(
            f"expected events while the frames run, {t_us[0]} to {t_us[-1]} µs, "
            f"found them at {span_us[0]} to {span_us[1]} µs. Check the time unit and offset."
        )
    bare = sum(t < span_us[0] for t in t_us[1:]) + sum(t >= span_us[1] for t in t_us[:-1])
    if bare:
        footage.repairs.append(f"{bare} intervals at the ends lie before the first event or after the last")


def _merge_overlaps(parts: Iterable[Events]) -> Iterator[Events]:
    """Neighbouring files and packets can overlap a little in time."""
    held = Events.empty()
    for part in filter(len, parts):
        ready = int(held.t_us.searchsorted(part.t_us[0], side="right"))
        if ready:
            yield held[:ready]
        held = Events.concatenate([held[ready:], part])
    if len(held):
        yield held

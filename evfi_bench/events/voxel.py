"""Voxel grids: events spread linearly over time bins."""

import numpy as np
from numba import njit, uint64

from evfi_bench.errors import EvfiError
from evfi_bench.events.stream import Events
from evfi_bench.events.threads import map_threads, spans

MAX_VOXELS = 2**31
_EVENTS_PER_THREAD = 40_000


def voxel_grid(
    events: Events,
    bins: int,
    size: tuple[int, int],
    window_us: tuple[int, int] | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Signed event counts as float32 (bins, H, W), each event shared between its two nearest bins.

    The first and last bins sit at the first and last events, or at the ends of `window_us`. Events at
    either end count, so that a reversed window keeps all of its own. Fractional coordinates are spread
    bilinearly. Whatever falls outside the window or the frame is left out.
    """
    if device != "cpu":
        from evfi_bench.events.voxel_tensor import voxel_tensor

        return voxel_tensor(events, bins, size, window_us, device).cpu().numpy()
    events, t0_us, span_us = time_axis(events, bins, size, window_us)
    grid = np.zeros((bins, *size), np.float32)
    if not len(events):
        return grid
    add_events = _add_whole if events.x.dtype == np.int16 else _add_fractional
    starts, bins_per_us = _segment_starts(events.t_us, t0_us, span_us, bins), (bins - 1) / span_us

    def fill(owned: slice) -> None:
        add_events(*events.columns, t0_us, bins_per_us, starts, owned.start, owned.stop, grid)

    map_threads(fill, spans(bins, at_least=-(-bins * _EVENTS_PER_THREAD // len(events))))
    return grid


def event_image(events: Events, size: tuple[int, int]) -> np.ndarray:
    """The sum of polarities at each pixel, as float32 (H, W)."""
    return voxel_grid(events, 1, size)[0]


def time_axis(
    events: Events, bins: int, size: tuple[int, int], window_us: tuple[int, int] | None
) -> tuple[Events, int, int]:
    """The events that count, the time of bin 0, and the time from there to the last bin."""
    if len(size) != 2 or min(bins, *size) < 1 or int(bins) * int(size[0]) * int(size[1]) > MAX_VOXELS:
        raise EvfiError(f"A voxel grid needs 1 to {MAX_VOXELS:,} cells, not {bins} bins of size {size}.")
    if window_us is None:
        window_us = (events.t_us[0], events.t_us[-1]) if len(events) else (0, 0)
    else:
        events = events.between(int(window_us[0]) - 1, int(window_us[1]))
    t0_us, t1_us = map(int, window_us)
    if t1_us < t0_us:
        raise EvfiError(f"The window ends at {t1_us} us, before its start at {t0_us} us.")
    return events, t0_us, max(t1_us - t0_us, 1)


def _segment_starts(t_us: np.ndarray, t0_us: int, span_us: int, bins: int) -> np.ndarray:
    """Segment `b`, from `starts[b]` to `starts[b + 1]`, holds the events between bins `b` and `b + 1`."""
    starts = np.full(bins + 1, len(t_us))
    starts[0] = 0
    if bins > 1:
        starts[1:bins] = t_us.searchsorted(t0_us - (-np.arange(1, bins) * span_us) // (bins - 1))
    return starts


@njit(cache=True, nogil=True)
def _add_whole(
    t_us: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    t0_us: int,
    bins_per_us: float,
    starts: np.ndarray,
    first_bin: int,
    stop_bin: int,
    grid: np.ndarray,
) -> None:
    """Fill some bins, one at a time so that the one being written stays in the cache."""
    height, width = uint64(grid.shape[1]), uint64(grid.shape[2])
    for b in range(first_bin, stop_bin):
        plane = grid[b]
        for index in range(uint64(starts[max(b - 1, 0)]), uint64(starts[b + 1])):
            column, row = uint64(x[index]), uint64(y[index])
            if column < width and row < height:
                plane[row, column] += np.float32(
                    p[index] * (1 - abs((t_us[index] - t0_us) * bins_per_us - b))
                )


@njit(cache=True, nogil=True)
def _add_fractional(
    t_us: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    t0_us: int,
    bins_per_us: float,
    starts: np.ndarray,
    first_bin: int,
    stop_bin: int,
    grid: np.ndarray,
) -> None:
    height, width = uint64(grid.shape[1]), uint64(grid.shape[2])
    for b in range(first_bin, stop_bin):
        plane = grid[b]
        for index in range(uint64(starts[max(b - 1, 0)]), uint64(starts[b + 1])):
            weight = p[index] * (1 - abs((t_us[index] - t0_us) * bins_per_us - b))
            left, top = np.floor(x[index]), np.floor(y[index])
            across, down = x[index] - left, y[index] - top
            for dy in range(2):
                for dx in range(2):
                    column, row = uint64(int(left) + dx), uint64(int(top) + dy)
                    if column < width and row < height:
                        share = (across if dx else 1 - across) * (down if dy else 1 - down)
                        plane[row, column] += np.float32(weight * share)

"""The default SSIM in one pass over two 8-bit frames.

With s = a + b and d = a - b, SSIM needs four blurred maps where the usual form needs five: s, d and
their squares. Rows are blurred across into a ring of 11, which is then blurred down, in strips narrow
enough to stay in the processor's cache.
"""

import numpy as np
from numba import njit, uint64

from evfi_bench.evaluation.ssim import GAUSSIAN, K1, K2
from evfi_bench.events.threads import map_threads, spans

_TAPS = len(GAUSSIAN)
_STRIP = 256
_VALUES_PER_THREAD = 60_000
_W0, _W1, _W2, _W3, _W4, _W5 = GAUSSIAN[:6]
_TWICE_C1, _TWICE_C2 = 2 * (K1 * 255) ** 2, 2 * (K2 * 255) ** 2
_FASTMATH = {"contract", "reassoc"}


def fast_ssim(a: np.ndarray, b: np.ndarray) -> float:
    """Wang et al.'s SSIM of two contiguous uint8 (H, W, C) frames with sides of at least 11."""
    height, width, channels = a.shape
    rows_a, rows_b = a.reshape(height, -1), b.reshape(height, -1)
    # Read-only either way, so that numba compiles one version of the kernel.
    rows_a.flags.writeable = rows_b.flags.writeable = False
    # One sum for each row, so that the total does not depend on how rows are shared between threads.
    sums = np.zeros(height - _TAPS + 1)

    def score(rows: slice) -> None:
        read = slice(rows.start, rows.stop + _TAPS - 1)
        _sum_rows(rows_a[read], rows_b[read], channels, sums[rows])

    map_threads(score, spans(len(sums), at_least=_VALUES_PER_THREAD // (width * channels)))
    return float(sums.sum() / (len(sums) * (width - _TAPS + 1) * channels))


@njit(cache=True, nogil=True, fastmath=_FASTMATH, error_model="numpy")
def _sum_rows(a: np.ndarray, b: np.ndarray, channels: int, sums: np.ndarray) -> None:
    margin = (_TAPS - 1) * channels
    raw = np.empty((4, _STRIP + margin))
    ring = np.empty((4, _TAPS, _STRIP))
    blurred = np.empty((4, _STRIP))
    for left in range(0, a.shape[1] - margin, _STRIP):
        count = min(_STRIP, a.shape[1] - margin - left)
        for y in range(a.shape[0]):
            for x in range(count + margin):
                first, second = np.float64(a[y, uint64(left + x)]), np.float64(b[y, uint64(left + x)])
                raw[0, x], raw[1, x] = first + second, first - second
                raw[2, x], raw[3, x] = (first + second) ** 2, (first - second) ** 2
            for m in range(4):
                _blur_across(raw[m], uint64(channels), count, ring[m, y % _TAPS])
            if y < _TAPS - 1:
                continue
            for m in range(4):
                _blur_down(ring[m], y + 1, count, blurred[m])
            total = 0.0
            for x in range(count):
                mean_s2, mean_d2 = blurred[0, x] ** 2 + _TWICE_C1, blurred[1, x] ** 2
                var_s = blurred[2, x] - blurred[0, x] ** 2 + _TWICE_C2
                var_d = blurred[3, x] - mean_d2
                total += (mean_s2 - mean_d2) * (var_s - var_d) / ((mean_s2 + mean_d2) * (var_s + var_d))
            sums[y - _TAPS + 1] += total


@njit(nogil=True, fastmath=_FASTMATH, inline="always")
def _blur_across(row: np.ndarray, step: int, count: int, out: np.ndarray) -> None:
    for x in range(uint64(count)):
        out[x] = (
            _W0 * (row[x] + row[x + uint64(10) * step])
            + _W1 * (row[x + step] + row[x + uint64(9) * step])
            + _W2 * (row[x + uint64(2) * step] + row[x + uint64(8) * step])
            + _W3 * (row[x + uint64(3) * step] + row[x + uint64(7) * step])
            + _W4 * (row[x + uint64(4) * step] + row[x + uint64(6) * step])
            + _W5 * row[x + uint64(5) * step]
        )


@njit(nogil=True, fastmath=_FASTMATH, inline="always")
def _blur_down(ring: np.ndarray, top: int, count: int, out: np.ndarray) -> None:
    for x in range(count):
        out[x] = (
            _W0 * (ring[top % _TAPS, x] + ring[(top + 10) % _TAPS, x])
            + _W1 * (ring[(top + 1) % _TAPS, x] + ring[(top + 9) % _TAPS, x])
            + _W2 * (ring[(top + 2) % _TAPS, x] + ring[(top + 8) % _TAPS, x])
            + _W3 * (ring[(top + 3) % _TAPS, x] + ring[(top + 7) % _TAPS, x])
            + _W4 * (ring[(top + 4) % _TAPS, x] + ring[(top + 6) % _TAPS, x])
            + _W5 * ring[(top + 5) % _TAPS, x]
        )

"""The inner loops of reading events. A chunk arrives shuffled: four planes, one for each byte of a value."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def join_planes(planes: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(words)):
        words[i] = planes[0, i] | planes[1, i] << 8 | planes[2, i] << 16 | planes[3, i] << 24


@njit(cache=True, nogil=True)
def sum_gaps(gaps: np.ndarray, first_us: int, t_us: np.ndarray) -> None:
    now_us = first_us - np.int64(gaps[0])
    for i in range(len(t_us)):
        now_us += gaps[i]
        t_us[i] = now_us


@njit(cache=True, nogil=True)
def split_addresses(addresses: np.ndarray, width: int, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> None:
    for i in range(len(p)):
        pixel = np.int32(addresses[i] >> 1)
        # Unlike integer division, this vectorises. The half keeps rounding away from a row's ends.
        row = np.int32((pixel + 0.5) * (1 / width))
        x[i], y[i], p[i] = pixel - row * width, row, 2 * (addresses[i] & 1) - 1

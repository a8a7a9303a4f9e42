"""Ground truth that a sequence may hold besides its frames."""

from typing import NamedTuple

import numpy as np


class Tracks(NamedTuple):
    # float32 (N, T, 2) as x, y at each stored frame, with pixel centres at whole numbers.
    positions: np.ndarray
    # bool (N, T)
    visible: np.ndarray


class Flow(NamedTuple):
    t0_us: int
    t1_us: int
    # float32 (H, W, 2): how far each pixel at t0_us has moved by t1_us, as x, y.
    flow: np.ndarray
    # bool (H, W)
    valid: np.ndarray

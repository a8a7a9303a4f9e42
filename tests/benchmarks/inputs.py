"""What the benchmarks work on: a hand-held camera over scikit-image's photographs, and random events."""

from functools import cache

import cv2
import numpy as np

from evfi_bench.events.stream import Events

HD, VIMEO = (720, 1280), (256, 448)
PERIOD_US = 33_333


def size_name(size):
    return f"{size[1]}x{size[0]}"


@cache
def _wall():
    from skimage import data

    photographs = [
        cv2.resize(load(), (600, 450)) for load in (data.astronaut, data.coffee, data.chelsea, data.rocket)
    ]
    return np.vstack([np.hstack(photographs[:2]), np.hstack(photographs[2:])])


def footage(count, size, seed=0):
    """RGB frames that move by about four pixels each, with a little sensor noise."""
    rng = np.random.default_rng(seed)
    start, heading = rng.uniform(0, 400, 2), rng.uniform(0, 2 * np.pi)
    for index in range(count):
        turn = heading + index / 50
        view = cv2.getRotationMatrix2D((size[1] / 2, size[0] / 2), 2 * np.sin(index / 20), 1)
        view[:, 2] -= start + 200 * np.array([np.cos(turn), np.sin(turn)])
        frame = cv2.warpAffine(_wall(), view, size[::-1], borderMode=cv2.BORDER_REFLECT)
        yield cv2.convertScaleAbs(frame * np.float32(0.9) + 10 + rng.standard_normal((*size, 1), np.float32))


def grey_clip(count, size):
    """Frames (N, H, W) and their times."""
    frames = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in footage(count, size)])
    return frames, np.arange(1, count + 1) * PERIOD_US


def random_events(count, size):
    rng = np.random.default_rng(0)
    y, x = (rng.integers(0, side, count, np.int16) for side in size)
    return Events(np.sort(rng.integers(0, 50_000, count)), x, y, rng.integers(0, 2, count, np.int8))

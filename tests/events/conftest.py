import cv2
import numpy as np
import pytest

from evfi_bench.events import threads


@pytest.fixture
def use_threads():
    """`set_threads`, undone after the test."""
    before = threads.thread_count()
    yield threads.set_threads
    threads.set_threads(before)


@pytest.fixture(scope="session")
def panning():
    """Makes grey frames of a random texture that moves by one whole (dx, dy) step for each frame."""

    def make(steps, size=(48, 64), seed=0):
        positions = np.cumsum([(0, 0), *steps], axis=0)
        margin = np.abs(positions).max()
        noise = np.random.default_rng(seed).random((size[0] + 2 * margin, size[1] + 2 * margin))
        texture = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 10, 250, cv2.NORM_MINMAX, cv2.CV_8U)
        return np.stack([texture[margin - y :, margin - x :][: size[0], : size[1]] for x, y in positions])

    return make

import numpy as np
import pytest

import evfi_bench as eb
from evfi_bench.events.stream import Events
from tests.evaluation.workbench import texture

PICTURE = texture((90, 120))
# The scene moves 2 pixels left and 1 up in each frame.
FRAMES = [np.ascontiguousarray(PICTURE[i : i + 70, 2 * i : 2 * i + 98]) for i in range(6)]

pytestmark = pytest.mark.parametrize("name", ["lucas-kanade", "dis"])


def test_points_are_followed_both_ways_and_lost_at_the_edge(name):
    queries = np.float32([[0, 50, 40], [3, 30.5, 30], [5, 60, 20], [0, 3, 35]])
    tracks, visible = eb.load_method(name).track(FRAMES, np.arange(6), Events.empty(), queries)
    expected = queries[:, None, 1:] - (np.arange(6) - queries[:, :1])[..., None] * [2, 1]
    np.testing.assert_allclose(tracks[:3], expected[:3], atol=0.5)
    assert visible[:3].all()
    assert visible[3, 0]
    assert not visible[3, 3:].any()


def test_flow_is_the_shift(name):
    flow = eb.load_method(name).flow(FRAMES[0], FRAMES[2], Events.empty(), 0, 2)
    assert (flow.shape, flow.dtype) == ((70, 98, 2), np.float32)
    assert np.abs(flow[12:-12, 12:-12] - [-4, -2]).mean() < 0.15

import numpy as np
import pytest

from evfi_bench.events.stream import Events
from evfi_bench.models.pixel_events import PixelEvents


@pytest.mark.parametrize("count", [0, 1, 60])
@pytest.mark.parametrize("earlier", [False, True])
def test_matches_a_plain_loop(count, earlier):
    rng = np.random.default_rng(count)
    t_us, pixels = 2**50 + np.sort(rng.integers(0, 20, count)), rng.integers(-1, 12, count)
    events = Events(t_us, pixels % 4, pixels // 4, rng.integers(0, 2, count))
    for origin_us in range(2**50 - 1, 2**50 + 21, 3):
        expected = np.zeros((3, 12))
        for pixel in range(12):
            own = [(t, p) for t, p, at in zip(t_us, events.p, pixels, strict=True) if at == pixel]
            side = [(t, p) for t, p in own if (t <= origin_us) == earlier][:: -1 if earlier else 1]
            expected[0, pixel] = len(side)
            for rank, (t, p) in enumerate(side[:2], 1):
                expected[rank, pixel] = p * (abs(t - origin_us) + 0.5)
        found = PixelEvents(events, pixels, (3, 4), "cpu").around(origin_us, earlier, depth=2)
        assert np.array_equal(np.stack(found), expected.reshape(3, 3, 4))

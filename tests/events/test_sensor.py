import numpy as np
import pytest

from evfi_bench.events import sensor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_threshold_maps_have_the_median_and_spread_asked_for(rng):
    thresholds = sensor.threshold_map(rng, (200, 200), 0.3, 0.15)
    assert np.median(thresholds) == pytest.approx(0.3, rel=0.01)
    assert np.log(thresholds).std() == pytest.approx(0.15, rel=0.02)
    assert sensor.threshold_map(rng, (200, 200), 0.02, 1).min() == pytest.approx(0.01)


def test_noise_fills_the_window_and_the_frame_at_its_rate(rng):
    noise = sensor.noise_events(rng, (20, 30), 100, 110, rate_hz=2e6)
    assert len(noise) == pytest.approx(12_000, rel=0.03)
    assert (noise.t_us[0], noise.t_us[-1], noise.x.max(), noise.y.max()) == (101, 110, 29, 19)
    assert abs(noise.p.mean()) < 0.03


def test_hot_pixels_keep_their_place_and_polarity(rng):
    hot = sensor.draw_hot_pixels(rng, (100, 200), share=0.01)
    events = sensor.hot_pixel_events(rng, hot, 0, 500_000, rate_hz=100)
    assert len(hot) == pytest.approx(200, rel=0.2)
    assert len(events) == pytest.approx(50 * len(hot), rel=0.03)
    assert set(zip(events.x, events.y, events.p, strict=True)) == set(map(tuple, hot))
    assert len(sensor.hot_pixel_events(rng, hot[:0], 0, 500_000, rate_hz=100)) == 0


def test_dropping_keeps_the_right_share(rng):
    events = sensor.noise_events(rng, (100, 100), 0, 1_000_000, rate_hz=1)
    assert len(sensor.drop_events(rng, events, 0.25)) == pytest.approx(0.75 * len(events), rel=0.03)
    assert sensor.drop_events(rng, events, 0) == events

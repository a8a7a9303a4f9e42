import numpy as np
import pytest

from evfi_bench import Events, EvfiError, voxel_grid

# "cpu:0" is the same processor through the torch implementation.
both_devices = pytest.mark.parametrize("device", ["cpu", "cpu:0"])


def plain_grid(events, bins, size, window_us):
    """Each event's weight in each cell, as a product of three triangular kernels."""
    t0_us, t1_us = window_us or events.t_us[[0, -1]]
    inside = (events.t_us >= t0_us) & (events.t_us <= t1_us)
    positions = ((events.t_us - t0_us) * (bins - 1) / (t1_us - t0_us), events.y, events.x)
    kernels = [
        np.maximum(0, 1 - np.abs(position[:, None] - np.arange(cells)))
        for position, cells in zip(positions, (bins, *size), strict=True)
    ]
    return np.einsum("n,nb,ny,nx->byx", events.p * inside, *kernels)


def random_events(count, size, fractional, seed=0):
    rng = np.random.default_rng(seed)
    y, x = (rng.uniform(-2, side + 1, count).astype(float if fractional else int) for side in size)
    return Events(10**15 + rng.integers(0, 1001, count), x, y, rng.integers(0, 2, count))


@both_devices
def test_hand_worked_weights(device):
    events = Events([0, 30, 100], [0, 1, 2], [0, 0, 0], [1, 1, 1])
    grid = voxel_grid(events, 5, (1, 3), device=device)
    assert grid.dtype == np.float32
    np.testing.assert_allclose(
        grid[:, 0].T, [[1, 0, 0, 0, 0], [0, 0.8, 0.2, 0, 0], [0, 0, 0, 0, 1]], rtol=1e-6
    )
    assert events.t_us.tolist() == [0, 30, 100]


def test_every_polarity_coding_gives_the_same_grid():
    for p in ([True, False], np.uint8([1, 0]), np.int8([1, -1])):
        assert voxel_grid(Events([0, 9], [0, 1], [0, 0], p), 2, (1, 2)).tolist() == [[[1, 0]], [[0, -1]]]


@both_devices
def test_fractions_are_spread_bilinearly(device):
    grid = voxel_grid(Events([0], [0.25], [0.5], [1]), 1, (2, 2), device=device)
    assert grid.tolist() == [[[0.375, 0.125], [0.375, 0.125]]]


@both_devices
def test_a_field_scaled_by_a_tenth_has_no_empty_lines(device):
    y, x = 1.1 * np.indices((40, 40)).reshape(2, -1)
    grid = voxel_grid(Events(np.zeros(1600, int), x, y, np.ones(1600, int)), 1, (44, 44), device=device)
    assert grid.sum() == pytest.approx(1600)
    # Rounding would leave every eleventh line empty. Here a line gets 0.9 at least, and 1 at most.
    assert (grid.min(), grid.max()) == pytest.approx((0.81, 1), abs=1e-4)


@both_devices
def test_no_events_and_a_single_timestamp(device):
    assert not voxel_grid(Events.empty(), 3, (2, 2), device=device).any()
    assert voxel_grid(Events([7, 7], [0, 0], [0, 0], [1, 1]), 3, (1, 1), device=device).ravel().tolist() == [
        2,
        0,
        0,
    ]


@both_devices
@pytest.mark.parametrize("bins", [1, 2, 8])
@pytest.mark.parametrize("fractional", [False, True])
@pytest.mark.parametrize("window_us", [None, (10**15 + 100, 10**15 + 800), (10**15 - 500, 10**15 + 3000)])
def test_matches_the_plain_sum(device, bins, fractional, window_us):
    events = random_events(5000, (5, 7), fractional)
    grid = voxel_grid(events, bins, (5, 7), window_us, device)
    np.testing.assert_allclose(grid, plain_grid(events, bins, (5, 7), window_us), atol=5e-5)


def test_a_reversed_window_gives_the_mirrored_grid():
    window_us = (10**15, 10**15 + 1000)
    events = random_events(5000, (5, 7), False).between(*window_us)
    backwards = voxel_grid(events.reversed(*window_us), 5, (5, 7), window_us)
    np.testing.assert_allclose(backwards, -voxel_grid(events, 5, (5, 7), window_us)[::-1], atol=1e-5)


def test_threads_change_nothing(use_threads):
    events, grids = random_events(300_000, (30, 40), False), []
    for count in (1, 3):
        use_threads(count)
        grids.append(voxel_grid(events, 8, (30, 40)))
    assert np.array_equal(*grids)


@pytest.mark.parametrize(
    "arguments", [(0, (4, 4)), (2, (4, 0)), (2, (4, 4, 3)), (10**6, (720, 1280)), (2, (4, 4), (9, 3))]
)
def test_impossible_grids_are_refused(arguments):
    with pytest.raises(EvfiError):
        voxel_grid(Events.empty(), *arguments)

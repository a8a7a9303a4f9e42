"""Random scenes for training. Time runs from 0 at the first keyframe to 1 at the second."""

from collections.abc import Callable

import numpy as np

from evfi_bench.sources.scenes import shapes
from evfi_bench.sources.scenes.scene import Layer, Motion, Scene, pose, still

# (generator, side) -> a uint8 RGB square.
Textures = Callable[[np.random.Generator, int], np.ndarray]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _curves(rng: np.random.Generator, count: int) -> Callable[[np.ndarray], np.ndarray]:
    """Curves (count, T) that travel about one unit a window: drift, acceleration, sway and a bounce."""
    bend = rng.choice([0.03, 0.15, 0.5, 1.0])
    velocity = rng.normal(0, 0.7, (count, 1))
    acceleration, sway, kick = rng.normal(0, bend, (3, count, 1)) * (
        rng.random((3, 1, 1)) < [[[0.8]], [[0.6]], [[0.25]]]
    )
    frequency, phase = rng.uniform(2, 12, (count, 1)), rng.uniform(0, 2 * np.pi, (count, 1))
    impact = rng.uniform(0.1, 0.9)
    return lambda t: (
        velocity * (t - 0.5)
        + acceleration * (t - 0.5) ** 2
        + sway * np.sin(frequency * t + phase) * 1.5 / frequency
        + kick * np.abs(t - impact)
    )


def random_motion(rng: np.random.Generator, travel: float, radius: float, home: np.ndarray) -> Motion:
    """A path near `home` on which a layer of `radius` moves by about `travel` pixels a window."""
    curves = _curves(rng, 5)
    turning = rng.choice([0.05, 0.25, 1.0], p=[0.4, 0.4, 0.2]) * travel / radius
    deforming = rng.choice([0.02, 0.1, 0.3]) * travel / radius
    sliding = travel * rng.choice([0.2, 1.0], p=[0.15, 0.85])
    reach = np.array([sliding, sliding, min(turning, 1.5), min(deforming, 0.2), min(deforming, 0.25)])[
        :, None
    ]
    axis = rng.uniform(0, np.pi)
    onto_axis = pose(angle=-axis)

    def motion(times: np.ndarray) -> np.ndarray:
        x, y, angle, zoom, stretch = reach * curves(times)
        return home @ pose(x, y, angle + axis, np.exp(zoom), np.exp(stretch)) @ onto_axis

    return motion


def random_objects(
    rng: np.random.Generator, textures: Textures, side: int, travel: float, count: int
) -> list[Layer]:
    layers = []
    for _ in range(count):
        extent = round(log_uniform(rng, 0.2, 1.3) * side)
        kind = rng.choice(4, p=[0.6, 0.08, 0.12, 0.2])
        if kind == 1:
            alpha = shapes.fan(extent, int(rng.integers(2, 7)))
        else:
            alpha = {0: shapes.blob, 2: shapes.specks, 3: shapes.bars}[kind](extent, rng)
        if rng.random() < 0.1:
            alpha *= rng.uniform(0.15, 0.45)
        x, y = rng.uniform(-0.5, 0.5, 2) * side
        home = pose(x, y, rng.uniform(0, 2 * np.pi))
        motion = random_motion(rng, travel * rng.uniform(0.2, 1), extent / 2, home)
        layers.append(Layer(textures(rng, extent), motion, alpha))
    return layers


def random_scene(rng: np.random.Generator, textures: Textures, side: int, travel: float) -> Scene:
    """Up to five objects that move by about `travel` pixels a window, over a backdrop that may move too."""
    camera_travel = travel * rng.choice([0, 0.1, 0.5, 1], p=[0.25, 0.15, 0.3, 0.3])
    backdrop_side = side + 2 * min(round(camera_travel) + 8, side // 3)
    motion = random_motion(rng, camera_travel, 2 * side, pose()) if camera_travel else still
    objects = random_objects(rng, textures, side, travel, int(rng.integers(1, 6)))
    return Scene((side, side), [Layer(textures(rng, backdrop_side), motion), *objects])

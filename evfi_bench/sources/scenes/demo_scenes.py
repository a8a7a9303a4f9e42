"""The demo's test scenes. Time is counted in frames."""

from collections.abc import Callable

import cv2
import numpy as np

from evfi_bench.sources.scenes import shapes
from evfi_bench.sources.scenes.photographs import photograph
from evfi_bench.sources.scenes.scene import Layer, Motion, Scene, pose, still

SIZE = (192, 256)


def _backdrop(name: str) -> Layer:
    picture = photograph(name)
    scale = 1.6 * max(SIZE[0] / picture.shape[0], SIZE[1] / picture.shape[1])
    return Layer(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), still)


def _cut_out(name: str, alpha: np.ndarray, motion: Motion) -> Layer:
    picture = photograph(name)
    side = min(picture.shape[:2])
    left = (picture.shape[1] - side) // 2
    square = picture[:side, left : left + side]
    return Layer(cv2.resize(square, alpha.shape, interpolation=cv2.INTER_AREA), motion, alpha)


def _shake(pixels: float) -> Motion:
    return lambda t: pose(
        pixels * (np.sin(0.9 * t) + 0.5 * np.sin(1.7 * t + 1)),
        pixels * (0.7 * np.sin(0.7 * t + 2) + 0.4 * np.sin(2.1 * t)),
        0.004 * pixels * np.sin(1.1 * t + 0.5),
    )


def fan() -> Scene:
    """Blades that speed up and slow down."""
    blades = _cut_out("astronaut", shapes.fan(164, 3), lambda t: pose(angle=0.2 * t + 0.25 * np.sin(0.6 * t)))
    return Scene(SIZE, [_backdrop("rocket"), blades], _shake(1))


def stick() -> Scene:
    """A stick that swings out and back between two keyframes."""
    arm = _cut_out("chelsea", shapes.stick(300, 30), lambda t: pose(0, -80, 0.35 * np.sin(0.62 * t + 0.4)))
    return Scene(SIZE, [_backdrop("coffee"), arm], _shake(1.5))


def bounce() -> Scene:
    """A spinning ball that bounces, and passes behind a post."""

    def path(t: np.ndarray) -> np.ndarray:
        flight = (t + 2) / 7.3 % 1
        return pose(9 * t - 80, 50 - 300 * flight * (1 - flight), 0.08 * t)

    ball = _cut_out("coffee", shapes.disc(72), path)
    post = _cut_out("rocket", shapes.stick(420, 16), lambda t: pose(np.full_like(t, 30), -105))
    return Scene(SIZE, [_backdrop("chelsea"), ball, post], _shake(1))


def shake() -> Scene:
    """A violently shaken camera, with a nearer object that moves against the background."""
    outline = shapes.blob(120, np.random.default_rng(3))
    near = _cut_out("coffee", outline, lambda t: pose(50 + 7 * np.sin(0.9 * t), 30 + 5 * np.sin(0.7 * t + 2)))
    return Scene(SIZE, [_backdrop("astronaut"), near], _shake(8))


def unseen() -> Scene:
    """An object that dips into view and is gone again at frames 0, 8 and 16."""

    def path(t: np.ndarray) -> np.ndarray:
        return pose(5 * t - 40, 140 - 85 * np.sin(np.pi * t / 8) ** 2, 0.05 * t)

    return Scene(SIZE, [_backdrop("rocket"), _cut_out("chelsea", shapes.disc(76), path)], _shake(2))


SCENES: dict[str, Callable[[], Scene]] = {
    scene.__name__: scene for scene in (bounce, fan, shake, stick, unseen)
}

"""Pictures to dress random scenes in, and changes of look that stretch a little footage a long way."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from evfi_bench.sources.scenes import photographs
from evfi_bench.sources.scenes.random_scenes import log_uniform
from evfi_bench.training.data.footage import Footage, fit_square

_PAINTINGS = 12


def random_look(rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """A change of hue, saturation, tone and sharpness, to be applied alike to every frame of a clip."""
    saturation = rng.uniform(0.3, 1.4)
    colours = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.5:
        colours = colours[rng.permutation(3)]
    colours = colours * np.exp(rng.normal(0, 0.1, (3, 1)))
    levels = np.linspace(0, 1, 256) ** log_uniform(rng, 0.6, 1.6)
    if rng.random() < 0.1:
        levels = 1 - levels
    black = rng.choice([0, rng.uniform(-0.05, 0.25)])
    white = log_uniform(rng, 0.35, 0.8) if rng.random() < 0.15 else rng.uniform(0.8, 1.25)
    tone = (255 * (black + (white - black) * levels)).clip(0, 255).round().astype(np.uint8)
    sharpening = rng.choice([0, rng.uniform(0, 1), -rng.uniform(0, 1)], p=[0.45, 0.4, 0.15])

    def apply(picture: np.ndarray) -> np.ndarray:
        picture = cv2.LUT(cv2.transform(picture, colours), tone)
        if not sharpening:
            return picture
        return cv2.addWeighted(
            picture, 1 + sharpening, cv2.GaussianBlur(picture, (5, 5), 1.1), -sharpening, 0
        )

    return apply


@cache
def _painting(index: int) -> np.ndarray:
    """Overlapping discs and strokes of every size, which have the edge statistics of photographs."""
    rng = np.random.default_rng(index)
    canvas = np.zeros((768, 768, 3), np.uint8)
    contrast, stroke_share = rng.uniform(15, 70), rng.choice([0.05, 0.5])
    radii = np.sort(np.minimum(rng.uniform(2, 5) / rng.random(3000) ** 0.7, 300))[::-1]
    colours = (120 + rng.normal(0, contrast, (3000, 1)) + rng.normal(0, contrast / 2.5, (3000, 3))).clip(
        0, 255
    )
    canvas[:] = colours[0]
    for radius, colour, (x, y, dx, dy) in zip(radii, colours.tolist(), rng.random((3000, 4)), strict=True):
        start = (int(768 * x), int(768 * y))
        if radius < 40 and rng.random() < stroke_share:
            end = (int(start[0] + 24 * radius * (dx - 0.5)), int(start[1] + 24 * radius * (dy - 0.5)))
            cv2.line(canvas, start, end, colour, int(radius / 3) + 1)
        else:
            cv2.circle(canvas, start, int(radius), colour, -1)
    grain = photographs.photograph(("grass", "gravel")[index % 2])
    return cv2.addWeighted(cv2.resize(canvas, (512, 512), interpolation=cv2.INTER_AREA), 1, grain, 0.25, -30)


def random_texture(footage: Footage | None, rng: np.random.Generator, side: int) -> np.ndarray:
    kind = rng.choice(3, p=[0.62, 0.2, 0.18])
    if kind == 0 and footage:
        square = footage.cut(rng, side)[0]
    else:
        if kind == 1:
            picture = photographs.photograph(photographs.TRAINING[rng.integers(len(photographs.TRAINING))])
        else:
            picture = _painting(int(rng.integers(_PAINTINGS)))
        span = max(round(side * rng.uniform(0.5, 1.4)), 2)
        top, left = (rng.integers(max(extent - span, 0) + 1) for extent in picture.shape[:2])
        square = cv2.resize(
            fit_square(picture[top:, left:], span), (side, side), interpolation=cv2.INTER_LINEAR
        )
    square = random_look(rng)(square)
    if rng.random() < 0.12:
        # Plain surfaces fire no events inside their outline.
        square = cv2.addWeighted(
            square, 0.15, np.broadcast_to(rng.integers(0, 256, 3, np.uint8), square.shape).copy(), 0.85, 0
        )
    return square

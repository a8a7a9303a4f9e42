"""Outlines for a scene's objects, as float32 opacity in 0..1."""

from collections.abc import Iterable

import cv2
import numpy as np

_FRACTION_BITS = 4


def polygons(side: int, outlines: Iterable[np.ndarray]) -> np.ndarray:
    """Fill `outlines`, each (N, 2) in -1..1, on a square of `side` pixels."""
    mask = np.zeros((side, side), np.uint8)
    for outline in outlines:
        vertices = (outline * (side - 3) / 2 + (side - 1) / 2) * 2**_FRACTION_BITS
        cv2.fillPoly(mask, [np.rint(vertices).astype(np.int32)], (255,), cv2.LINE_AA, _FRACTION_BITS)
    return mask.astype(np.float32) / 255


def _radial(radii: np.ndarray) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def disc(side: int) -> np.ndarray:
    return polygons(side, [_radial(np.ones(64))])


def fan(side: int, blades: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 240, endpoint=False)
    return polygons(side, [_radial(0.18 + 0.82 * np.cos(blades * angles / 2) ** 4)])


def stick(side: int, thickness: float) -> np.ndarray:
    """A bar from the square's centre to its lower edge, so that turning the layer swings it."""
    half = thickness / side
    return polygons(side, [np.array([[-half, -0.05], [half, -0.05], [half, 1], [-half, 1]])])


def blob(side: int, rng: np.random.Generator) -> np.ndarray:
    corners = rng.choice([4, 7, 64, 64])
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)[:, None]
    harmonics = np.arange(1, 9)
    waves = rng.normal(0, 0.35, 8) / harmonics ** rng.uniform(0.4, 1.2)
    radii = np.exp((waves * np.cos(harmonics * angles + rng.uniform(0, 2 * np.pi, 8))).sum(axis=1))
    return polygons(side, [_radial(radii / radii.max())])


def specks(side: int, rng: np.random.Generator) -> np.ndarray:
    """Scattered small pieces, like spray or confetti."""
    radius = rng.uniform(3, 14) / side
    pieces = range(rng.integers(4, 40))
    return polygons(
        side, (rng.uniform(-0.85, 0.85, 2) + _radial(rng.uniform(0.4, 1, 6) * radius) for _ in pieces)
    )


def bars(side: int, rng: np.random.Generator) -> np.ndarray:
    """Thin crossing lines, like a fence, limbs or branches."""
    ends = rng.uniform(-0.9, 0.9, (rng.integers(1, 7), 2, 2))
    widths = rng.normal(0, rng.uniform(2, 12) / side, (len(ends), 2))
    return polygons(
        side, (np.array([a - w, a + w, b + w, b - w]) for (a, b), w in zip(ends, widths, strict=True))
    )

"""Scene-aware region segmentation: SLIC regions, those that move, and one SIFT query point for each."""

from dataclasses import dataclass

import cv2
import numba
import numpy as np

CLOSING = 7
_COMPACTNESS = 20.0
_ITERATIONS = 4


def region_grid(size: tuple[int, ...], side: int = 30) -> tuple[int, int]:
    """Rows and columns of SLIC centres. Both divisions round down, as in the supplement."""
    return max(size[0] // side, 1), max(size[1] // side, 1)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _assign(lab: np.ndarray, centres: np.ndarray, reach: float, labels: np.ndarray) -> np.ndarray:
    """Give each pixel to its nearest centre; return each region's sums of L, a, b, x, y and 1."""
    height, width = labels.shape
    nearest = np.full((height, width), 1e30, np.float32)
    spatial = np.float32((_COMPACTNESS / reach) ** 2)
    for index in range(len(centres)):
        light, a, b, x, y = centres[index]
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, height)):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, width)):
                colour = (lab[row, column, 0] - light) ** 2 + (lab[row, column, 1] - a) ** 2
                distance = colour + (lab[row, column, 2] - b) ** 2
                distance += spatial * ((np.float32(column) - x) ** 2 + (np.float32(row) - y) ** 2)
                if distance < nearest[row, column]:
                    nearest[row, column] = distance
                    labels[row, column] = index
    sums = np.zeros((len(centres), 6), np.float32)
    for row in range(height):
        for column in range(width):
            index = labels[row, column]
            for channel in range(3):
                sums[index, channel] += lab[row, column, channel]
            sums[index, 3] += column
            sums[index, 4] += row
            sums[index, 5] += 1
    return sums


def slic(frame: np.ndarray, grid: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Labels (H, W) and centroids (N, 2). Unlike scikit-image's, it keeps exactly one region a grid cell."""
    height, width = frame.shape[:2]
    lab = cv2.cvtColor(frame, cv2.COLOR_RGB2Lab).astype(np.float32) * np.array([100 / 255, 1, 1], np.float32)
    x, y = np.meshgrid(
        (np.arange(grid[1]) + 0.5) * width / grid[1], (np.arange(grid[0]) + 0.5) * height / grid[0]
    )
    centres = np.dstack([lab[y.astype(int), x.astype(int)], x, y]).reshape(-1, 5).astype(np.float32)
    labels = np.zeros((height, width), np.int32)
    for _ in range(_ITERATIONS):
        sums = _assign(lab, centres, max(height / grid[0], width / grid[1]), labels)
        centres = np.where(sums[:, 5:] > 0, sums[:, :5] / np.maximum(sums[:, 5:], 1), centres)
    return labels, centres[:, 3:]


def query_points(frame: np.ndarray, labels: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Each region's strongest SIFT point, or its centroid if it has none."""
    points = centroids.copy()
    keypoints = cv2.SIFT.create().detect(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), None)
    for keypoint in sorted(keypoints, key=lambda keypoint: (keypoint.response, keypoint.pt)):
        x, y = keypoint.pt
        points[labels[int(y), int(x)]] = x, y
    return points


def motion_mask(fired: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(fired, cv2.MORPH_CLOSE, np.ones((CLOSING, CLOSING), np.uint8))


@dataclass(frozen=True)
class Regions:
    labels: np.ndarray  # (H, W)
    queries: np.ndarray  # (N, 2)
    moving: np.ndarray  # (N,): whether the region touches the motion mask, and so is tracked


def segment(frame: np.ndarray, moved: np.ndarray, grid: tuple[int, int], reduction: int) -> Regions:
    small = cv2.resize(frame, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
    labels, centroids = slic(small, grid)
    queries = (query_points(small, labels, centroids) + 0.5) * reduction - 0.5
    labels = labels.repeat(reduction, axis=0).repeat(reduction, axis=1)
    return Regions(labels, queries, np.bincount(labels[moved > 0], minlength=len(queries)) > 0)

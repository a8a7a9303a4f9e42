"""The event-aware mask (section 4.1 of the paper)."""

import cv2
import numpy as np

FLIP_THRESHOLD = 6
DILATION = 5


def flip_outliers(fired: np.ndarray) -> np.ndarray:
    """Invert each pixel of which more than six of the eight neighbours differ. Outside the frame is clear."""
    neighbours = cv2.boxFilter(fired, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - fired
    differing = np.where(fired, 8 - neighbours, neighbours)
    return fired ^ (differing > FLIP_THRESHOLD)


def event_aware_mask(fired: np.ndarray) -> np.ndarray:
    """From uint8 0/1 (H, W) that marks the pixels with events."""
    return cv2.dilate(flip_outliers(fired), np.ones((DILATION, DILATION), np.uint8))

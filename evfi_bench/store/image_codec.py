"""Frames to and from the PNG or JPEG bytes that a shard keeps."""

import cv2
import numpy as np

# A shard keeps files of these kinds as they are; any other is stored as PNG.
KEPT_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


def decode_image(encoded: bytes) -> np.ndarray | None:
    """(H, W, 1) grey, (H, W, 3) RGB or (H, W, 4) RGBA in the file's own depth; None if it does not decode."""
    try:
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return None
    if pixels is None:
        return None
    if pixels.ndim == 2:
        return pixels[..., None]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def encode_png(pixels: np.ndarray) -> bytes:
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2] == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()

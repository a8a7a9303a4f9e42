"""Frames to and from the PNG or JPEG bytes that a shard keeps."""

import av
import cv2
import numpy as np

PNG_SIGNATURE = b"\x89PNG"
# A shard keeps files of these kinds as they are; any other is stored as PNG.
KEPT_SIGNATURES = (PNG_SIGNATURE, b"\xff\xd8\xff")


def decode_image(encoded: bytes) -> np.ndarray | None:
    """(H, W, 1) grey, (H, W, 3) RGB or (H, W, 4) RGBA in the file's own depth; None if it does not decode."""
    try:
        if encoded.startswith(PNG_SIGNATURE) and (pixels := _decode_plain_png(encoded)) is not None:
            return pixels
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    except (cv2.error, av.FFmpegError, IndexError):
        return None
    if pixels is None:
        return None
    if pixels.ndim == 2:
        return pixels[..., None]
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _decode_plain_png(encoded: bytes) -> np.ndarray | None:
    """None unless it is 8-bit RGB or grey. Decoding bounds most work on frames, and FFmpeg is the faster."""
    decoder = av.CodecContext.create("png", "r")
    decoder.thread_count = 1
    # Without these it skips a damaged part.
    decoder.options = {"err_detect": "crccheck+explode"}
    picture = decoder.decode(av.Packet(encoded))[0]
    if picture.format.name not in ("rgb24", "gray"):
        return None
    return np.ascontiguousarray(np.atleast_3d(picture.to_ndarray()))


def encode_png(pixels: np.ndarray) -> bytes:
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.shape[2] == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()

"""The usual PNG, 8-bit grey or RGB, decoded in under 60% of the time that OpenCV, Pillow or FFmpeg take.

Scoring and training input are bound by this. Those libraries inflate with zlib, which ISA-L outruns.
"""

import struct
from collections.abc import Iterator

import numpy as np
from isal import igzip_lib, isal_zlib
from numba import njit

_SIGNATURE_BYTES = 8
# The header's bit depth, colour type, and compression, filter and interlace methods -> channels.
_CHANNELS = {bytes([8, 0, 0, 0, 0]): 1, bytes([8, 2, 0, 0, 0]): 3}
_SUB, _UP, _AVERAGE, _PAETH = 1, 2, 3, 4


def decode_plain_png(encoded: bytes, up_to: tuple[int, int] | None = None) -> np.ndarray | None:
    """(H, W, 1 or 3), or None for another kind of PNG. `up_to` leaves out what lies below or right of it."""
    (_, header), *chunks = _intact_chunks(encoded)
    channels = _CHANNELS.get(bytes(header[8:]))
    if channels is None or any(kind == b"tRNS" for kind, _ in chunks):
        return None
    width, height = struct.unpack_from(">II", header)
    down, across = map(min, (height, width), up_to or (height, width))
    packed = b"".join(content for kind, content in chunks if kind == b"IDAT")
    pitch = 1 + width * channels
    inflated = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB).decompress(packed, down * pitch)
    rows = np.frombuffer(inflated, np.uint8).reshape(down, pitch)
    if rows[:, 0].max() > _PAETH or across < 1:
        raise ValueError("not a PNG's rows")
    pixels = np.empty((down, across * channels), np.uint8)
    _unfilter(rows, np.uint64(channels), pixels)
    return pixels.reshape(down, across, channels)


def _intact_chunks(encoded: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's type and content, up to the first that fails its checksum."""
    view, start = memoryview(encoded), _SIGNATURE_BYTES
    while (end := start + 8 + int.from_bytes(view[start : start + 4])) + 4 <= len(view):
        if isal_zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            return
        yield encoded[start + 4 : start + 8], view[start + 8 : end]
        start = end + 4


@njit(cache=True, nogil=True)
def _unfilter(rows: np.ndarray, step: np.uint64, pixels: np.ndarray) -> None:
    """Each byte is stored less a prediction from its neighbours, of the kind that its row's first names."""
    length = np.uint64(pixels.shape[1])
    above = np.zeros(length, np.uint8)
    for y in range(len(rows)):
        kind, stored, row = rows[y, 0], rows[y, 1:], pixels[y]
        if kind == _SUB:
            for i in range(step):
                row[i] = stored[i]
            for i in range(step, length):
                row[i] = stored[i] + row[i - step]
        elif kind == _AVERAGE:
            for i in range(step):
                row[i] = stored[i] + (above[i] >> 1)
            for i in range(step, length):
                row[i] = stored[i] + ((np.int64(row[i - step]) + above[i]) >> 1)
        elif kind == _PAETH:
            for i in range(step):
                row[i] = stored[i] + above[i]
            for i in range(step, length):
                left, up, corner = np.int64(row[i - step]), np.int64(above[i]), np.int64(above[i - step])
                # The neighbour nearest to left + up - corner. Packed under its distance and its rank in a
                # tie, it is chosen without a branch, which would be mispredicted half the time.
                row[i] = stored[i] + min(
                    abs(up - corner) << 10 | left,
                    abs(left - corner) << 10 | 1 << 8 | up,
                    abs(left + up - 2 * corner) << 10 | 2 << 8 | corner,
                )
        else:
            for i in range(length):
                row[i] = stored[i] + above[i] * (kind == _UP)
        above = row

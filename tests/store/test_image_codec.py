import io

import numpy as np
import pytest
from PIL import Image

from evfi_bench.store.image_codec import decode_image, encode_png
from tests.store.helpers import random_frames

(PIXELS,) = random_frames(1, size=(37, 53))


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("L", {}), ("P", {}), ("1", {}), ("P", {"bits": 4}), ("RGB", {"transparency": (1, 2, 3)})],
)
def test_pngs_decode_as_pillow_decodes_them(mode, options):
    Image.fromarray(PIXELS).convert(mode).save(file := io.BytesIO(), "PNG", **options)
    expected = Image.open(file).convert(
        "L" if mode in "L1" else "RGBA" if "transparency" in options else "RGB"
    )
    decoded = decode_image(file.getvalue())
    assert np.array_equal(decoded, np.atleast_3d(expected))
    assert decoded.flags.writeable
    assert decoded.flags.c_contiguous


def test_a_damaged_png_never_gives_other_pixels():
    whole = encode_png(np.tile(PIXELS, (3, 3, 1)))
    for position in [*range(60), *range(60, len(whole), 211), *range(len(whole) - 30, len(whole))]:
        flipped = whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            decoded = decode_image(damaged)
            assert decoded is None or np.array_equal(decoded, np.tile(PIXELS, (3, 3, 1))), position

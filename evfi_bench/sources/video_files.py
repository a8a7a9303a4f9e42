"""Frames kept in a video file."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from evfi_bench.errors import EvfiError
from evfi_bench.sources.contract import Frame
from evfi_bench.sources.frame_files import check_frame_size, even_times
from evfi_bench.sources.tree import Entry, reading

VIDEO_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".mpg",
    ".mpeg",
    ".mts",
    ".wmv",
    ".y4m",
    ".gif",
)


def read_video(file: Entry, fps: Fraction | None = None, repairs: list[str] | None = None) -> Iterator[Frame]:
    """Upright 8-bit frames from time 0, at the file's own times unless `fps` overrides them."""
    import av

    # A playlist under a video's name must not make the decoder open other files or addresses.
    with (
        file.open() as handle,
        reading(file, "a video"),
        av.open(handle, "r", options={"protocol_whitelist": "none"}) as container,
    ):
        if not container.streams.video:
            raise EvfiError(f"{file}: expected a video stream, found none")
        stream = container.streams.video[0]
        check_frame_size(stream.width, stream.height, file)
        first_pts = None
        for count, picture in enumerate(_pictures(container, stream, file)):
            if fps is not None:
                (t_us,) = even_times([count], fps)
            elif picture.pts is None or stream.time_base is None:
                raise EvfiError(f"{file}: expected a time for each frame, found none. Give --fps.")
            else:
                first_pts = picture.pts if first_pts is None else first_pts
                t_us = round((picture.pts - first_pts) * stream.time_base * 10**6)
            if count == 0 and repairs is not None and (bits := picture.format.components[0].bits) > 8:
                repairs.append(f"rounded {bits}-bit video to 8 bits")
            is_grey = picture.format.name.startswith("gray")
            pixels = np.atleast_3d(picture.to_ndarray(format="gray" if is_grey else "rgb24"))
            upright = np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)))
            yield Frame(t_us, upright, origin=f"{file}, frame {count}")


def _pictures(container: Any, stream: Any, file: Entry) -> Iterator[Any]:
    """The decoder hides damage and stops quietly at a premature end, so both are looked for here."""
    packets, end_s = 0, 0.0
    for packet in container.demux():
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            end_s = max(end_s, float((time + (packet.duration or 1)) * packet.time_base))
        if packet.stream is stream:
            packets += packet.size > 0
            pictures = packet.decode()
            if packet.is_corrupt or any(picture.is_corrupt for picture in pictures):
                raise EvfiError(f"{file}: expected a whole video, found damage at {end_s:.2f} s")
            yield from pictures
    # Each kind of container has one statement of its length that can be relied on.
    kind = container.format.name
    if (
        ("mp4" in kind and packets < stream.frames)
        or (kind == "avi" and end_s < 0.9 * stream.frames * stream.time_base)
        or ("matroska" in kind and end_s < 0.9 * (container.duration or 0) / 10**6)
    ):
        raise EvfiError(f"{file}: expected a whole video, found one that is cut short at {end_s:.2f} s")

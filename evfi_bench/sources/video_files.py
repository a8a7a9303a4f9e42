"""Frames kept in a video file."""

from collections.abc import Iterator
from fractions import Fraction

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
        count = packets = 0
        first_pts = None
        for packet in container.demux(stream):
            packets += packet.size > 0
            for picture in packet.decode():
                if packet.is_corrupt or picture.is_corrupt:
                    raise EvfiError(f"{file}: expected a whole video, found damage at frame {count}")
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
                count += 1
        # Only the MP4 family's frame count can be relied on.
        if "mp4" in container.format.name and packets < stream.frames:
            raise EvfiError(f"{file}: expected {stream.frames} frames, found {count}. The file is cut short.")

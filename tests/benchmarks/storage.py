"""Writing and reading events, beside plain h5py with gzip."""

from functools import partial

import numpy as np

import evfi_bench as eb
from tests.benchmarks.inputs import HD, VIMEO, grey_clip, size_name
from tests.benchmarks.measure import Job, Row

FRAMES = 32


def _events(size):
    return eb.simulate(*grey_clip(FRAMES, size))


def _write_ours(path, events, size):
    from evfi_bench.store.writer import write_shard

    with write_shard(path) as shard:
        sequence = shard.begin()
        sequence.add_frame(np.zeros((*size, 1), np.uint8), 0)
        sequence.add_events(events)
        sequence.seal()
        shard.keep([sequence.describe("clip", "test", "", [], {})])
    return len(events) / 1e6


def _read_ours(path):
    import h5py

    from evfi_bench.store.group import SequenceGroup

    with h5py.File(path) as file:
        return len(SequenceGroup.open(file["0"]).events(0, 2**62)) / 1e6


def _write_plain(path, events, size):
    import h5py

    with h5py.File(path, "w") as file:
        for name, column in zip("txyp", events.columns, strict=True):
            file.create_dataset(name, data=column, compression="gzip", compression_opts=1, shuffle=True)
    return len(events) / 1e6


def _read_plain(path):
    import h5py

    with h5py.File(path) as file:
        return len({name: file[name][:] for name in "txyp"}["t"]) / 1e6


def writing(write, size, path):
    return Job(partial(write, path, _events(size), size))


def reading(write, read, size, path):
    write(path, _events(size), size)
    return Job(partial(read, path))


def bytes_each(size, path):
    millions = _write_ours(path, _events(size), size)
    return Job(lambda: path.stat().st_size / millions / 1e6)


def rows(scratch):
    path = scratch / "events.h5"
    for size in (VIMEO, HD):
        clip = f"{FRAMES} frames, {size_name(size)}"
        yield Row("Stored events", clip, partial(bytes_each, size, path), target=3, unit="bytes each")
        for work, job, ours, plain in (
            ("Write events", writing, [_write_ours], [_write_plain]),
            ("Read events", reading, [_write_ours, _read_ours], [_write_plain, _read_plain]),
        ):
            peers = {"h5py with gzip": partial(job, *plain, size, path)}
            yield Row(work, clip, partial(job, *ours, size, path), peers, 2, "M events/s")

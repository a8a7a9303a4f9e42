"""Writes small datasets straight through the store, with no recipe."""

import numpy as np

from evfi_bench.events.stream import Events
from evfi_bench.store.manifest import FORMAT_VERSION, Manifest, Protocol, fingerprint_of, write_manifest
from evfi_bench.store.writer import describe_shard, write_shard


def random_events(count, size=(12, 16), span_us=(0, 4000), seed=0, fractional=False):
    rng = np.random.default_rng(seed)
    y, x = (rng.uniform(0, side - 1, count) if fractional else rng.integers(0, side, count) for side in size)
    return Events(np.sort(rng.integers(*span_us, count)), x, y, rng.integers(0, 2, count))


def random_frames(count, size=(12, 16), channels=3, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, *size, channels), np.uint8))


def write_dataset(folder, sequences, protocols=({"name": "skip1", "skip": 1},)):
    """`sequences` maps a name to frames and, optionally, t_us, events (a list), tracks and flows."""
    path = folder / "test-0.h5"
    with write_shard(path) as shard:
        for name, content in sequences.items():
            sequence = shard.begin()
            times = content.get("t_us", range(0, 1000 * len(content["frames"]), 1000))
            for pixels, t_us in zip(content["frames"], times, strict=True):
                sequence.add_frame(pixels, t_us)
            for events in content.get("events", ()):
                sequence.add_events(events)
            sequence.add_truth(content.get("flows", ()), content.get("tracks"))
            sequence.seal()
            shard.keep([sequence.describe(name, content.get("split", "test"), "", [], {})])
    shards = [describe_shard(path, shard.entries)]
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=folder.name,
        label=folder.name,
        software_version="0",
        fingerprint=fingerprint_of(shards),
        events="real",
        recipe={},
        protocols=[Protocol(**protocol) for protocol in protocols],
        shards=shards,
    )
    write_manifest(folder, manifest)
    return folder

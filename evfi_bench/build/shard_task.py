"""The work of one worker: converts a few clips into one shard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import cast

from evfi_bench.build.folder import place_shard, scratch_path
from evfi_bench.build.real_events import write_real
from evfi_bench.build.simulated_events import Simulation
from evfi_bench.errors import EvfiError
from evfi_bench.sources.contract import Clip, Footage, Frame
from evfi_bench.store.manifest import Failure, SequenceEntry, Shard, Split
from evfi_bench.store.reader import shard_damage
from evfi_bench.store.writer import ShardWriter, describe_shard, write_shard


@dataclass(frozen=True)
class ShardTask:
    folder: Path
    clips: list[Clip]
    source: str
    inputs: str
    # An earlier build's shard from the same inputs, which is reused if it is intact.
    finished: Shard | None
    simulation: Simulation
    alignment: str


def build_shard(task: ShardTask) -> tuple[Shard | None, list[Failure]]:
    if task.finished is not None and shard_damage(task.folder, task.finished) is None:
        return task.finished, []
    failures = []
    scratch = scratch_path(task.folder)
    with write_shard(scratch) as writer:
        for clip in task.clips:
            try:
                writer.keep(_convert(clip, writer, task))
            except EvfiError as error:
                writer.keep([])
                split = cast(Split, clip.split)
                failures.append(Failure(name=clip.name, split=split, subset=clip.subset, error=str(error)))
    if not writer.entries:
        scratch.unlink()
        return None, failures
    shard = describe_shard(scratch, writer.entries)
    shard.source, shard.inputs = task.source, task.inputs
    # A failure may pass, as when a package gets installed, so such a shard is tried again next time.
    return place_shard(scratch, shard, reusable=not failures), failures


def _convert(clip: Clip, writer: ShardWriter, task: ShardTask) -> list[SequenceEntry]:
    footage = clip.read()
    split = cast(Split, clip.split)
    if footage.events is not None:
        sequence, footage = write_real(clip, footage, writer, repair=task.alignment == "repair")
        return [sequence.describe(clip.name, split, clip.subset, footage.repairs, footage.info)]
    written = []
    for number, frames in _shots(footage):
        sequence = writer.begin()
        identity = clip.name if number == 1 else f"{clip.name}#{number}"
        drawn = task.simulation.write(sequence, frames, footage.subframes, identity)
        sequence.add_truth(footage.flows, footage.tracks)
        sequence.seal()
        written.append((number, sequence, {**footage.info, "simulator": drawn}))
    if not written:
        raise EvfiError(f"{clip.name}: expected at least two frames in one shot, found fewer")
    entries = []
    for number, sequence, info in written:
        if number == len(written) == 1:
            name, repairs = clip.name, footage.repairs
        else:
            span = f"{sequence.t_us[0] / 1e6:.3f} to {sequence.t_us[-1] / 1e6:.3f} s"
            name, repairs = (
                f"{clip.name}#{number}",
                [*footage.repairs, f"split at scene cuts: this is {span}"],
            )
        entries.append(sequence.describe(name, split, clip.subset, repairs, info))
    return entries


def _shots(footage: Footage) -> Iterator[tuple[int, Iterable[Frame]]]:
    """The runs of frames between cuts, numbered from 1."""
    current = 1

    def shot_of(frame: Frame) -> int:
        nonlocal current
        current += frame.starts_shot
        return current

    for number, frames in groupby(footage.frames, shot_of):
        first_two = list(islice(frames, 2))
        if len(first_two) == 2:
            yield number, chain(first_two, frames)  # noqa: B031 (the rest of the same group)
        else:
            footage.repairs.append(f"left out {first_two[0].origin}, which a scene cut leaves alone")

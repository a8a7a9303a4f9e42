"""Builds a dataset: in parallel, resumably, and without losing what is there already."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evfi_bench import __version__
from evfi_bench.build import folder as folders
from evfi_bench.build import plan
from evfi_bench.build.raw_data import locate_source
from evfi_bench.build.recipe import Recipe, load_recipe
from evfi_bench.build.shard_task import ShardTask, build_shard
from evfi_bench.build.simulated_events import Simulation, UpsamplerLoader
from evfi_bench.errors import EvfiError
from evfi_bench.parallel import map_tasks
from evfi_bench.progress import progress_bar
from evfi_bench.sources.contract import Clip
from evfi_bench.store.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Failure,
    Manifest,
    Shard,
    fingerprint_of,
    read_manifest,
)
from evfi_bench.store.reader import Dataset, open_dataset


def build_dataset(
    recipe: str | Path | Recipe,
    data_dir: str | Path = "data",
    *,
    source: str | Path | None = None,
    name: str | None = None,
    split: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    download: bool = False,
    overwrite: bool = False,
    load_upsampler: UpsamplerLoader | None = None,
) -> Dataset:
    """Build `data_dir/name` from a bundled recipe's name, a TOML path or a Recipe, or bring it up to date.

    A sequence that fails does not stop the others: check the result's `.complete` and `.manifest.failures`.
    """
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    simulation = Simulation(recipe.simulator, device, load_upsampler)
    if scheduler is None and recipe.module.EVENTS == "simulated":
        simulation.check()
    found = locate_source(recipe, None if source is None else Path(source), Path(data_dir), download)
    folder = folders.dataset_folder(
        Path(data_dir), recipe.name if name is None else name, found.path if found else None
    )
    clips = plan.find_clips(recipe, found, split)
    origin = str(found or "")
    with folders.locked(folder):
        before = _Existing.read(folder, overwrite)
        kept = before.kept_beside(recipe, clips, origin, overwrite)
        finished = {shard.inputs: shard for shard in before.shards + folders.receipts(folder)}
        tasks = []
        for members in plan.group_into_shards(clips):
            inputs = plan.inputs_digest(recipe, origin, members)
            tasks.append(
                ShardTask(folder, members, origin, inputs, finished.get(inputs), simulation, recipe.alignment)
            )
        shards, failures = _run(tasks, folder.name, workers, scheduler)
        if not (shards or overwrite) and len(before.shards) > len(kept.shards):
            # More likely a drive that is away or a missing package than a wish to empty the dataset.
            raise EvfiError(
                f"Every sequence failed, so {folder} is left as it was; --overwrite would empty it. "
                f"{failures[0].name}: {failures[0].error}"
            )
        folders.publish(
            folder, _manifest(recipe, folder.name, kept.shards + shards, kept.failures + failures)
        )
        return open_dataset(folder)


def _run(
    tasks: list[ShardTask], name: str, workers: int | None, scheduler: str | None
) -> tuple[list[Shard], list[Failure]]:
    results = {}
    finishing = map_tasks(build_shard, tasks, workers, scheduler)
    # A thread would rule out forking the workers.
    with progress_bar(ticking=False) as progress:
        bar = progress.add_task(f"Building {name}", total=sum(len(task.clips) for task in tasks))
        for index, result in finishing:
            results[index] = result
            progress.update(bar, advance=len(tasks[index].clips), refresh=True)
    ordered = [results[index] for index in range(len(tasks))]
    return [shard for shard, _ in ordered if shard], [
        failure for _, failures in ordered for failure in failures
    ]


def _manifest(recipe: Recipe, name: str, shards: list[Shard], failures: list[Failure]) -> Manifest:
    groups = {(entry.split, entry.subset) for shard in shards for entry in shard.sequences}
    groups |= {(failure.split, failure.subset) for failure in failures}
    unused = {"simulator", "alignment", "source"} - recipe.settings().keys()
    return Manifest(
        format_version=FORMAT_VERSION,
        name=name,
        label=recipe.label or name,
        software_version=__version__,
        fingerprint=fingerprint_of(shards),
        events=recipe.module.EVENTS,
        recipe=recipe.model_dump(mode="json", exclude=unused),
        protocols=[
            protocol for protocol in recipe.protocols if any(protocol.covers(*group) for group in groups)
        ],
        failures=failures,
        shards=sorted(shards, key=lambda shard: shard.sequences[0].split),
    )


@dataclass
class _Existing:
    """What an earlier build left in the folder."""

    folder: Path
    recipe: dict[str, Any]
    shards: list[Shard]
    failures: list[Failure]

    @staticmethod
    def read(folder: Path, overwrite: bool) -> "_Existing":
        try:
            if (folder / MANIFEST_FILE).exists():
                manifest = read_manifest(folder)
                return _Existing(folder, manifest.recipe, manifest.shards, manifest.failures)
        except EvfiError as error:
            if not overwrite:
                raise EvfiError(f"{error} --overwrite replaces it.") from error
        return _Existing(folder, {}, [], [])

    def kept_beside(self, recipe: Recipe, clips: list[Clip], source: str, overwrite: bool) -> "_Existing":
        """The splits that this build leaves alone. Refuses a build that would lose data."""
        splits = {clip.split for clip in clips}
        names = {clip.name for clip in clips}
        changes = list(_differences(self.recipe, recipe.settings())) if self.recipe else []
        kept = [shard for shard in self.shards if shard.sequences[0].split not in splits]
        moved = [entry for shard in kept for entry in shard.sequences if entry.name in names]
        if self.shards and not overwrite:
            for loss in self._losses(changes, splits, names, source):
                raise EvfiError(
                    f"{self.folder} {loss}. Give another --name to keep both, or --overwrite to replace it."
                )
        if changes or moved:
            return _Existing(self.folder, {}, [], [])
        return _Existing(self.folder, {}, kept, [item for item in self.failures if item.split not in splits])

    def _losses(self, changes: list[str], splits: set[Any], names: set[str], source: str) -> Iterator[str]:
        if changes:
            yield f"was built with {'; '.join(changes[:3])}"
        for shard in self.shards:
            for entry in shard.sequences:
                clip = entry.name if entry.name in names else _clip_of(entry.name)
                if entry.split not in splits:
                    if clip in names:
                        yield f"holds {entry.name!r} in its {entry.split} split"
                elif shard.source != source:
                    yield f"was built from {shard.source}"
                elif clip not in names:
                    yield f"holds {entry.name!r}, which the source no longer has"


def _clip_of(sequence: str) -> str:
    """A clip that was split gives the sequences name#1, name#2 and so on."""
    return re.sub(r"#[0-9]+$", "", sequence)


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict) and old[key].keys() == value.keys():
            yield from _differences(old[key], value, f"{prefix}{key}.")
        elif old.get(key) != value:
            yield f"{prefix}{key} = {old.get(key)}, not {value}"

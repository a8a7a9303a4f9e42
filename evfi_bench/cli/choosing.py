"""Options by which `run`, `sweep`, `table`, `plot` and `report` choose methods, datasets and runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evfi_bench.errors import EvfiError, unknown_name

if TYPE_CHECKING:
    from evfi_bench.evaluation.records import Run

OnlyMethods = Annotated[list[str] | None, Option("--method", help="Only these methods, in a comma list.")]
OnlyDatasets = Annotated[list[str] | None, Option("--dataset", help="Only these datasets, in a comma list.")]
Skips = Annotated[list[str] | None, Option("--skip", help="Frames withheld between keyframes, such as 1,3.")]


def listed(values: Sequence[str] | None) -> list[str]:
    """An option may be repeated, hold a comma list, or both."""
    items = (item.strip() for value in values or () for item in value.split(","))
    return list(dict.fromkeys(filter(None, items)))


def whole_numbers(values: Sequence[str] | None, option: str) -> list[int]:
    items = listed(values)
    if wrong := [item for item in items if not item.isdecimal()]:
        raise EvfiError(
            f"{option} {wrong[0]}: expected whole numbers of 0 or more, with commas between them."
        )
    return [int(item) for item in items]


def chosen_runs(
    results_dir: Path,
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    skips: Sequence[str] | None = None,
    may_be_none: bool = False,
) -> list[Run]:
    from evfi_bench.evaluation.records import read_runs
    from evfi_bench.methods.contract import OURS

    runs = read_runs(results_dir)
    if not runs and not may_be_none:
        raise EvfiError(f"No runs in {results_dir}. Make some with: evfi-bench run --method all")
    names = [name for name in listed(methods) if name != "ours"]
    wanted = {
        "method": ([] if "all" in names else names, lambda run: run.method.name),
        "dataset": (listed(datasets), lambda run: run.dataset.name),
        "skip": ([str(skip) for skip in whole_numbers(skips, "--skip")], lambda run: str(run.protocol.skip)),
    }
    for kind, (values, value_of) in wanted.items():
        recorded = set(map(value_of, runs))
        for value in values:
            if value not in recorded:
                raise unknown_name(f"{kind} among the runs in {results_dir}:", value, recorded)
        if kind == "method" and "ours" in listed(methods) and "all" not in names:
            values = [*values, *OURS]
        runs = [run for run in runs if not values or value_of(run) in values]
    if not runs and not may_be_none:
        raise EvfiError(f"No run in {results_dir} is of {', '.join(listed(methods))}.")
    return runs

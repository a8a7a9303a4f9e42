"""`evfi-bench table`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from evfi_bench.cli.choosing import OnlyDatasets, OnlyMethods, Skips, chosen_runs, listed
from evfi_bench.cli.options import RESULTS_DIR, ResultsDir

app = typer.Typer()


@app.command()
def table(
    text_format: Annotated[
        str | None, Option("--format", help="latex, markdown, csv or text. Default: by --out, or latex.")
    ] = None,
    layout: Annotated[
        list[str] | None, Option(help="scores, metrics, ablation, tracking, flow, efficiency or robustness.")
    ] = None,
    published: Annotated[bool, Option("--published", help="Add the papers' own figures, unranked.")] = False,
    intervals: Annotated[
        bool, Option("--intervals", help="Add 95% intervals of each gap to the best.")
    ] = False,
    perturbed: Annotated[bool, Option("--perturbed", help="Include runs on perturbed events.")] = False,
    standalone: Annotated[bool, Option("--standalone", help="A whole LaTeX document.")] = False,
    out: Annotated[Path | None, Option(help="Write to this file, and not to stdout.")] = None,
    method: OnlyMethods = None,
    dataset: OnlyDatasets = None,
    skip: Skips = None,
    results_dir: ResultsDir = RESULTS_DIR,
) -> None:
    """Make tables from the recorded runs."""
    from evfi_bench.files import atomic_path
    from evfi_bench.report.tables import FORMATS, render

    runs = chosen_runs(results_dir, method, dataset, skip, may_be_none=published)
    runs = [
        run for run in runs if perturbed or "robustness" in listed(layout) or not run.perturbation
    ] or runs
    by_suffix = {suffix: name for name, suffix in FORMATS.items()}
    chosen = text_format or by_suffix.get(out.suffix.lower() if out else "", "latex")
    text = render(runs, chosen, listed(layout), published, intervals, standalone)
    if out is None:
        typer.echo(text, nl=False)
    else:
        with atomic_path(out) as partial, partial.open("w", encoding="utf-8") as file:
            typer.echo(text, file, nl=False)

"""`evfi-bench report`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from evfi_bench.cli.choosing import OnlyDatasets, OnlyMethods, Skips, chosen_runs
from evfi_bench.cli.options import DATA_DIR, RESULTS_DIR, DataDir, Device, ResultsDir

app = typer.Typer()


@app.command()
def report(
    out: Annotated[Path | None, Option(help="Default: results/report.html.")] = None,
    worst: Annotated[int, Option(min=0, help="Frames of each protocol in the viewer.")] = 3,
    published: Annotated[bool, Option("--published", help="Add the papers' own figures, unranked.")] = False,
    method: OnlyMethods = None,
    dataset: OnlyDatasets = None,
    skip: Skips = None,
    device: Device = "auto",
    data_dir: DataDir = DATA_DIR,
    results_dir: ResultsDir = RESULTS_DIR,
) -> None:
    """Write one offline HTML page: leaderboard, figures, worst frames and provenance."""
    from evfi_bench.evaluation.replay import Replay
    from evfi_bench.files import write_text
    from evfi_bench.progress import console
    from evfi_bench.report.page import render_page

    runs = chosen_runs(results_dir, method, dataset, skip)
    out = out or results_dir / "report.html"
    with closing(Replay(data_dir, device)) as replay, console.status("Drawing figures and frames"):
        write_text(out, render_page(runs, replay, worst, published))
    typer.echo(out)

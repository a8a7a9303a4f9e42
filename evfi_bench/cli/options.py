"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_DIR = Path("data")
RESULTS_DIR = Path("results")

DataDir = Annotated[Path, typer.Option(envvar="EVFI_BENCH_DATA", help="Folder of built datasets.")]
ResultsDir = Annotated[Path, typer.Option(envvar="EVFI_BENCH_RESULTS", help="Folder of runs.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]

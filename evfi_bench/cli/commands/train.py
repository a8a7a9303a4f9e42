"""`evfi-bench train`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from evfi_bench.cli.options import DATA_DIR, DataDir

app = typer.Typer()


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A bundled training recipe, or a TOML file.")],
    out: Annotated[Path | None, typer.Option(help="The training's folder. Default: runs/RECIPE.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    footage: Annotated[Path | None, typer.Option(help="Folder of videos. Default: DATA/raw/footage.")] = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes that make examples.")] = min(
        os.cpu_count() or 1, 16
    )
    - 1,
    cpu: Annotated[bool, typer.Option("--cpu", help="Leave any GPU alone.")] = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Train or fine-tune a model, and print the path of its weights."""
    from evfi_bench.training import loop
    from evfi_bench.training.recipe import load_recipe
    from evfi_bench.training.setup import Folders

    folders = Folders(data_dir, footage or data_dir / "raw" / "footage")
    folder = out or Path("runs") / Path(recipe).stem
    print(loop.train(load_recipe(recipe, settings or ()), folder, folders, resume, workers, cpu))

"""`evfi-bench train`."""

import os
import threading
from pathlib import Path
from typing import Annotated

import typer

from evfi_bench.cli.options import DATA_DIR, DataDir
from evfi_bench.errors import EvfiError, unknown_name

app = typer.Typer()


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A bundled training recipe, or a TOML file.")],
    out: Annotated[Path | None, typer.Option(help="The training's folder. Default: runs/RECIPE.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe.")
    ] = None,
    variant: Annotated[str | None, typer.Option(help="Train only this variant of the recipe.")] = None,
    score_only: Annotated[
        bool,
        typer.Option("--score-only", help="Only make the recipe's table, from variants already trained."),
    ] = False,
    footage: Annotated[Path | None, typer.Option(help="Folder of videos. Default: DATA/raw/footage.")] = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes that make examples.")] = min(
        os.cpu_count() or 1, 16
    )
    - 1,
    cpu: Annotated[bool, typer.Option("--cpu", help="Leave any GPU alone.")] = False,
    data_dir: DataDir = DATA_DIR,
) -> None:
    """Train or fine-tune a model, and print the path of its weights."""
    from evfi_bench.cli.studies import score_study, study_plans
    from evfi_bench.training import loop
    from evfi_bench.training.recipe import load_study
    from evfi_bench.training.setup import Folders

    threading.excepthook = _thread_failed
    folders = Folders(data_dir, footage or data_dir / "raw" / "footage")
    folder = out or Path("runs") / Path(recipe).stem
    study = load_study(recipe, settings or ())
    if variant and variant not in study.trainings:
        raise unknown_name("variant", variant, filter(None, study.trainings))
    if score_only and not study.evaluate:
        raise EvfiError(f"--score-only needs an [evaluate] table, and {recipe} has none.")
    # Before any training, so that a missing dataset does not come to light days later.
    plans = study_plans(study, data_dir) if study.evaluate and not variant else []
    for name in () if score_only else [variant] if variant else study.trainings:
        print(loop.train(study.trainings[name], folder / name, folders, resume, workers, cpu))
    if plans and int(os.environ.get("RANK", 0)) == 0:
        score_study(study, plans, folder, data_dir, "cpu" if cpu else "auto")


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard raises its writer's error, such as a full disk, again in the main thread."""
    if not type(failure.thread).__module__.startswith("tensorboard"):
        threading.__excepthook__(failure)

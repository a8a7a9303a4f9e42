"""The `evfi-bench` entry point."""

import pkgutil
import sys
from importlib import import_module

import typer

from evfi_bench.cli import commands
from evfi_bench.errors import EvfiError

app = typer.Typer(
    help="Build event datasets, score frame interpolation methods, and make the paper's tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{_module.name}").app)


def main() -> None:
    try:
        app()
    except (EvfiError, OSError) as error:
        sys.exit(f"error: {error}")

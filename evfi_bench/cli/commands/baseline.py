"""`baseline add`, `check` and `remove`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from evfi_bench.cli.options import AsJson, Device
from evfi_bench.errors import EvfiError
from evfi_bench.methods.upstream.installations import DEFAULT_TIMEOUT_S, existing_entry

baseline = typer.Typer(help="Run other people's methods from your own checkouts.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(baseline, name="baseline")

Name = Annotated[str, typer.Argument(help="The method's name, as in `list methods`.")]


@baseline.command()
def add(
    name: Name,
    repo: Annotated[Path, typer.Option(help="Your checkout of the method's repository.")],
    weights: Annotated[Path, typer.Option(help="Its checkpoint.")],
    python: Annotated[
        str | None, typer.Option(help="The interpreter to run it in. Default: this one.")
    ] = None,
    adapter: Annotated[
        str | None,
        typer.Option(help="For a new NAME: a bundled baseline, or the folder of your own adapter."),
    ] = None,
    label: Annotated[str | None, typer.Option(help="Its name in tables. Default: the network's.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one of the adapter's options."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds for each frame, after which the worker counts as hung.")
    ] = DEFAULT_TIMEOUT_S,
    device: Device = "auto",
) -> None:
    """Load a baseline once, and remember where it is. Nothing is copied."""
    from evfi_bench.methods.upstream.adding import add_baseline

    added = add_baseline(name, repo, weights, python, adapter, label, settings or [], timeout, device)
    typer.echo(f"Added {name} as {added.label}. Test it with: evfi-bench baseline check {name}")


@baseline.command()
def check(name: Name, device: Device = "auto", as_json: AsJson = False) -> None:
    """Test a method on small made-up scenes: sizes, grey frames, time, events, and beating `repeat`."""
    from evfi_bench.methods.upstream.conformance import check_method

    findings = []
    for finding in check_method(name, device):
        findings.append(finding)
        if not as_json:
            typer.echo(f"{finding.outcome:<8}{finding.check}: {finding.detail}")
    if as_json:
        typer.echo(json.dumps([asdict(finding) for finding in findings], indent=1))
    if failed := [finding.check for finding in findings if finding.outcome == "FAILED"]:
        raise EvfiError(f"{name} failed {len(failed)} of {len(findings)} checks: {'; '.join(failed)}.")


@baseline.command()
def remove(name: Name) -> None:
    """Forget a baseline. Its checkout, weights and results stay."""
    existing_entry(name).unlink()
    typer.echo(f"Removed {name}.")

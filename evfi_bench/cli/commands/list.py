"""`evfi-bench list`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from evfi_bench.cli.columns import aligned
from evfi_bench.cli.options import DATA_DIR, AsJson, DataDir
from evfi_bench.errors import EvfiError, unknown_name
from evfi_bench.files import read_toml
from evfi_bench.recipe_files import FOLDERS, bundled_recipes

app = typer.Typer()

_SHOWN = {
    "methods": ("name", "input", "tasks", "available", "missing"),
    "recipes": ("name", "command", "description"),
    "datasets": ("name", "sequences", "frames", "events", "complete", "protocols", "error"),
}


@app.command("list")
def list_(
    kind: Annotated[str, typer.Argument(help="methods, recipes or datasets.")] = "methods",
    data_dir: DataDir = DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Show the methods, the recipes or the built datasets."""
    if kind not in _SHOWN:
        raise unknown_name("thing to list:", kind, _SHOWN)
    items = _datasets(data_dir) if kind == "datasets" else _methods() if kind == "methods" else _recipes()
    if as_json:
        typer.echo(json.dumps(items, indent=2))
    elif items:
        keys = [key for key in _SHOWN[kind] if any(item.get(key) is not None for item in items)]
        rows = [
            [key.capitalize() for key in keys],
            *([_text(item.get(key)) for key in keys] for item in items),
        ]
        typer.echo(aligned(rows))
    else:
        typer.echo(f"No datasets in {data_dir}. Build one with: evfi-bench build demo", err=True)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)


def _methods() -> list[dict[str, Any]]:
    from evfi_bench.methods.registry import known_methods

    return [
        {
            "name": spec.name,
            "label": spec.label,
            "input": spec.input,
            "tasks": list(spec.tasks),
            "available": spec.missing is None,
            "missing": spec.missing,
        }
        for spec in sorted(known_methods().values(), key=lambda spec: spec.missing is not None)
    ]


def _recipes() -> list[dict[str, Any]]:
    """Read as plain TOML: checking a recipe would import its reader."""
    return [
        {"name": name, "command": command, "description": read_toml(path).get("description", "")}
        for command in FOLDERS
        for name, path in bundled_recipes(command).items()
    ]


def _datasets(data_dir: Path) -> list[dict[str, Any]]:
    from evfi_bench.store.manifest import MANIFEST_FILE, read_manifest

    items: list[dict[str, Any]] = []
    for folder in sorted(path.parent for path in data_dir.glob(f"*/{MANIFEST_FILE}")):
        try:
            manifest = read_manifest(folder)
        except EvfiError as error:
            items.append({"name": folder.name, "error": str(error)})
            continue
        entries = [entry for shard in manifest.shards for entry in shard.sequences]
        items.append(
            {
                "name": folder.name,
                "sequences": len(entries),
                "frames": sum(entry.frames for entry in entries),
                "events": manifest.events,
                "complete": not manifest.failures,
                "protocols": list(dict.fromkeys(protocol.name for protocol in manifest.protocols)),
                "fingerprint": manifest.fingerprint,
            }
        )
    return items

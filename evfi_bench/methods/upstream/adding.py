"""Adding a baseline. It is remembered only once it has loaded."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evfi_bench.errors import EvfiError, unknown_name
from evfi_bench.methods.registry import device_for, known_methods
from evfi_bench.methods.upstream import spec_of
from evfi_bench.methods.upstream.catalogue import DESCRIPTION, Baseline, bundled_baselines
from evfi_bench.methods.upstream.installations import (
    DEFAULT_TIMEOUT_S,
    Installation,
    added_names,
    entry_path,
)
from evfi_bench.methods.upstream.wrapped import Wrapped
from evfi_bench.progress import console


def add_baseline(
    name: str,
    repo: Path,
    weights: Path,
    python: str | None = None,
    adapter: str | None = None,
    label: str | None = None,
    settings: Sequence[str] = (),
    timeout_s: float = DEFAULT_TIMEOUT_S,
    device: str = "auto",
) -> Installation:
    """Adding a name again replaces its entry."""
    if not 0 < timeout_s < math.inf:
        raise EvfiError(f"--timeout must be a positive number of seconds, not {timeout_s}.")
    installation = Installation(
        name=name,
        adapter=_adapter(name, adapter),
        repo=str(repo.expanduser().resolve()),
        # Not resolved: a link's name may be one of the baseline's `weights_files`.
        weights=str(weights.expanduser().absolute()),
        python=python and _interpreter(python),
        timeout_s=timeout_s,
    )
    if problem := installation.problem():
        raise EvfiError(problem)
    baseline = installation.baseline()
    installation = replace(installation, options=dict(_option(baseline, setting) for setting in settings))
    device = device_for(spec_of(name, baseline), device)
    with Wrapped(installation, Path(installation.weights), device) as method:
        installation = replace(installation, variant=method.variant, label=label or method.variant)
    if method.commit and not method.commit.startswith((baseline.commit, *baseline.other_commits)):
        console.print(f"{repo} is at {method.commit[:7]}. The adapter was verified at {baseline.commit}.")
    installation.save()
    return installation


def _adapter(name: str, adapter: str | None) -> str:
    bundled = bundled_baselines()
    if adapter is None or adapter == name:
        if name in bundled:
            return name
        if adapter is None:
            raise EvfiError(f"{unknown_name('baseline', name, bundled)} A new name needs --adapter.")
    entry_path(name)
    if name in ("all", "ours") or name in bundled or (name in known_methods() and name not in added_names()):
        raise EvfiError(f"{name} already names a method. Choose another name.")
    if adapter in bundled:
        return adapter
    folder = Path(adapter).expanduser().resolve()
    if not (folder / DESCRIPTION).is_file():
        raise EvfiError(f"{adapter} is not a folder with a {DESCRIPTION}, nor one of: {', '.join(bundled)}.")
    return str(folder)


def _interpreter(python: str) -> str:
    found = shutil.which(os.path.expanduser(python))  # noqa: PTH111 (Path would drop a leading "./")
    if found is None:
        raise EvfiError(f"{python}: no such program. Give the interpreter itself, such as ENV/bin/python.")
    # Not resolved: a virtual environment's python is a link, and is known by where the link is.
    return str(Path(found).absolute())


def _option(baseline: Baseline, setting: str) -> tuple[str, Any]:
    key, _, text = setting.partition("=")
    if key not in baseline.options:
        raise unknown_name(f"option of {baseline.label}", key, baseline.options)
    kind = type(baseline.options[key])
    try:
        return key, {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError) as error:
        raise EvfiError(f"--set {setting}: expected a value like {baseline.options[key]}.") from error

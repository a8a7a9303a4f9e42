import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from evfi_bench.methods.upstream.installations import Installation


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("EVFI_BENCH_BASELINES", str(tmp_path / "settings"))


@pytest.fixture
def toy(tmp_path):
    """A copy of the toy adapter, with its checkout and weights, in a folder with an awkward name."""
    folder = shutil.copytree(Path(__file__).parent / "toy", tmp_path / "jouet é 1")
    torch.save({"state_dict": {"module.gain": torch.ones(3, 1, 1)}}, folder / "weights.pth")
    return folder


@pytest.fixture
def install(toy):
    """Adds the toy without the trial load that `baseline add` makes."""

    def save(name="toy", **changes):
        paths = map(str, (toy, toy / "checkout", toy / "weights.pth"))
        replace(Installation(name, *paths, variant="Toy", label="Toy"), **changes).save()
        return name

    return save

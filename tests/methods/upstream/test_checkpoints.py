import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from evfi_bench import EvfiError
from evfi_bench.methods.upstream.catalogue import Baseline
from evfi_bench.methods.upstream.checkpoints import read_weights

BASELINE = Baseline(Path(), "Toy", "frames", weights_key="net")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_training_checkpoint_gives_its_tensors_alone(tmp_path, zipped):
    saved = {
        "net": {
            "module.gain": torch.nn.Parameter(torch.tensor([1.5], dtype=torch.bfloat16)),
            "n": torch.tensor(2),
        },
        "best_psnr": np.float64(31.0),
        "history": np.arange(3),
        "arguments": argparse.Namespace(rate=0.1),
    }
    torch.save(saved, tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    tensors, _ = read_weights(BASELINE, tmp_path / "w.pth")
    assert {name: (value.tolist(), value.dtype) for name, value in tensors.items()} == {
        "gain": ([1.5], np.float32),
        "n": (2, np.int64),
    }


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"net": {"gain": torch.ones(1)}, "extra": Trap()}, tmp_path / "w.pth")
    with pytest.raises(EvfiError, match=r"w\.pth: holds a .*open, and loading that could run code"):
        read_weights(BASELINE, tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content", [b"", b"<!DOCTYPE html>", b"version https://git-lfs.github.com/spec/v1", None]
)
def test_a_failed_download_is_named(tmp_path, content):
    path = tmp_path / "w.pth"
    torch.save({"gain": torch.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:-200] if content is None else content)
    with pytest.raises(EvfiError, match=r"w\.pth: not a PyTorch checkpoint"):
        read_weights(BASELINE, path)


def test_another_layout_says_what_it_holds(tmp_path):
    torch.save({"model": {"gain": torch.ones(1)}, "epoch": 3}, tmp_path / "w.pth")
    with pytest.raises(EvfiError, match=r"under 'net', but found \['model', 'epoch'\]"):
        read_weights(BASELINE, tmp_path / "w.pth")


def test_several_files_are_joined_and_hashed_together(tmp_path):
    baseline = replace(BASELINE, weights_files=["a.pth", "b.pth"])
    torch.save({"gain": torch.ones(1)}, tmp_path / "a.pth")
    with pytest.raises(EvfiError, match=r"b\.pth: expected a checkpoint"):
        read_weights(baseline, tmp_path)
    torch.save({"gain": torch.ones(1)}, tmp_path / "b.pth")
    tensors, digest = read_weights(baseline, tmp_path)
    assert list(tensors) == ["a.gain", "b.gain"]
    assert read_weights(baseline, tmp_path / "a.pth")[1] == digest
    torch.save({"gain": torch.zeros(1)}, tmp_path / "b.pth")
    assert read_weights(baseline, tmp_path)[1] != digest
    with pytest.raises(EvfiError, match=r"needs a folder with a\.pth, b\.pth"):
        read_weights(baseline, tmp_path / "mine.pth")

"""format_v1/ was written by release 0.1.0. Never write it again: every later release must open it."""

import re
from pathlib import Path

import numpy as np
import pytest

from evfi_bench.events.stream import Events
from evfi_bench.store.manifest import fingerprint_of
from evfi_bench.store.reader import open_dataset
from evfi_bench.store.truth import Flow, Tracks

SAMPLE = Path(__file__).with_name("format_v1")
_N = np.arange(33_000)
CONTENT = {
    "whole": {
        "frames": list(np.arange(3 * 4 * 6 * 3, dtype=np.uint8).reshape(3, 4, 6, 3)),
        "t_us": [0, 8000, 16_500],
        "events": [Events(1 + _N // 2, _N % 6, _N % 4, _N % 3 > 0)],
        "tracks": Tracks(np.arange(6).reshape(1, 3, 2) / 2, np.array([[True, True, False]])),
        "flows": [Flow(0, 8000, np.full((4, 6, 2), [1.5, -0.25]), np.eye(4, 6, dtype=bool))],
    },
    "fractional": {
        "split": "train",
        "frames": list(np.arange(2 * 4 * 6, dtype=np.uint8).reshape(2, 4, 6, 1)),
        "t_us": [1_589_163_147_365_215, 1_589_163_147_405_215],
        "events": [Events([1_589_163_147_365_216, 1_589_163_147_365_217], [1.25, 4.75], [0.5, 3.0], [1, -1])],
    },
    "still": {"frames": list(np.zeros((2, 4, 6, 1), np.uint8)), "t_us": [0, 1], "events": [Events.empty()]},
}


def test_the_first_format_opens():
    dataset = open_dataset(SAMPLE)
    assert (list(dataset), dataset.damaged_shards()) == (list(CONTENT), {})
    assert dataset.fingerprint == fingerprint_of(dataset.manifest.shards)
    for name, content in CONTENT.items():
        assert np.array_equal(list(dataset[name].frames), content["frames"])
        assert dataset[name].t_us.tolist() == content["t_us"]
        assert dataset[name].events() == content["events"][0]
    assert len(dataset["whole"].events(16_380, 16_390)) == 20
    assert all(map(np.array_equal, dataset["whole"].tracks, CONTENT["whole"]["tracks"]))
    assert all(map(np.array_equal, dataset["whole"].flows[0], CONTENT["whole"]["flows"][0]))


@pytest.mark.parametrize("name", CONTENT)
def test_the_documented_bare_h5py_reader(name):
    page = (Path(__file__).parents[2] / "docs/format.md").read_text(encoding="utf-8")
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "import h5py" in block]
    exec(code, scope := {})
    frames, t_us, events = scope["read_sequence"](SAMPLE, name)
    assert np.array_equal([np.atleast_3d(frame) for frame in frames], CONTENT[name]["frames"])
    assert list(t_us) == CONTENT[name]["t_us"]
    assert Events(*events) == CONTENT[name]["events"][0]

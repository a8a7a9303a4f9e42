import numpy as np
import pytest
import torch

from evfi_bench.errors import EvfiError
from evfi_bench.events.stream import Events
from evfi_bench.store.torch_dataset import InterpolationDataset
from tests.store.helpers import random_events, random_frames, write_dataset


@pytest.fixture
def path(tmp_path):
    sequences = {
        "short": {"frames": random_frames(2)},
        "a": {
            "frames": random_frames(10),
            "events": [Events([0, 500, 1000, 2500], [1, 2, 3, 4], [5] * 4, [1, 1, 0, 1])],
        },
        "grey": {"frames": random_frames(5, channels=1), "events": [random_events(5000)]},
    }
    return write_dataset(tmp_path, sequences)


def test_items_by_hand(path):
    dataset = InterpolationDataset(path, "test", skip=3, bins=3)
    assert [(item["sequence"], item["index"]) for item in dataset] == [
        *(("a", index) for index in (1, 2, 3, 5, 6, 7)),
        *(("grey", index) for index in (1, 2, 3)),
    ]
    item = dataset[0]
    for key, index in (("frame0", 0), ("target", 1), ("frame1", 4)):
        assert np.array_equal((item[key] * 255).round().permute(1, 2, 0), random_frames(10)[index])
    assert item["fraction"] == 0.25
    before, after = item["events_before"], item["events_after"]
    assert (before[1, 5, 2], before[2, 5, 3], before.abs().sum()) == (1, -1, 2)
    assert (after[1, 5, 4], after.abs().sum()) == (1, 1)


def test_a_crop_cuts_frames_and_events_alike(path):
    whole = InterpolationDataset(path, "test")[-1]
    cut = InterpolationDataset(path, "test", crop=(8, 8))[-1]
    (window,) = (
        np.s_[:, top : top + 8, left : left + 8]
        for top, left in np.ndindex(5, 9)
        if torch.equal(whole["target"][:, top : top + 8, left : left + 8], cut["target"])
    )
    assert torch.equal(whole["events_after"][window], cut["events_after"])


@pytest.mark.filterwarnings("ignore")
def test_loader_workers_give_what_the_main_process_gives(path):
    dataset = InterpolationDataset(path, "test")
    expected, found = (list(torch.utils.data.DataLoader(dataset, 2, num_workers=count)) for count in (0, 2))
    assert len(found) == 3
    for a, b in zip(expected, found, strict=True):
        assert all(torch.equal(a[key], b[key]) for key in ("target", "events_before"))


def test_it_never_falls_back_on_the_test_split(path):
    with pytest.raises(EvfiError, match="no train split, only test"):
        InterpolationDataset(path)

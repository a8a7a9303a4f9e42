import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from tests.evaluation.workbench import (
    command,
    empty_folder,  # noqa: F401
    flat,
    ramp_dataset,
    refusal,
    shaking_dataset,
    succeeds,
    write_method,
)
from tests.store.helpers import write_dataset


def levels(folder):
    return [int(cv2.imread(str(path))[0, 0, 0]) for path in sorted(Path(folder).glob("*.png"))]


def decoded(path):
    with av.open(str(Path(path).absolute())) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_frames_at_any_factor_with_nothing_invented_across_a_cut():
    ramp_dataset(counts=[3, 2], step=30)
    succeeds("interpolate", "ramp", "--method", "blend", "--factor", 3, "--out", "slow")
    assert levels("slow") == [0, 10, 20, 30, 40, 50, 60, 60, 60, 0, 10, 20, 30]


def test_a_large_factor_on_thinned_keyframes():
    ramp_dataset(counts=[3], step=100)
    succeeds("interpolate", "ramp", "--method", "blend", "--factor", 200, "--skip", 1, "--out", "slow")
    assert levels("slow") == list(range(201))


def test_it_draws_the_frames_that_run_scores():
    shaking_dataset(names=["a"], count=5)
    succeeds("interpolate", "shake", "--method", "event-flow", "--factor", 4, "--skip", 3, "--out", "slow/a")
    both = succeeds("run", "--method", "event-flow", "--skip", 3, "--json")
    saved = succeeds("run", "--predictions", "slow", "--skip", 3, "--json")
    assert json.loads(both)[0]["psnr"] == json.loads(saved)[0]["psnr"]


def test_outer_frames_follow_the_keyframes():
    ramp_dataset(counts=[4])
    name = write_method("return [sum(more['outer_frames'])]", extra="needs_outer_frames = True")
    succeeds("interpolate", "ramp", "--method", name, "--factor", 2, "--out", "slow")
    assert levels("slow")[1::2] == [0 + 20, 0 + 30, 10 + 30]


def test_video_keeps_colours_at_an_odd_size_and_is_never_overwritten_unasked():
    frames = [flat(0, (17, 21)) + np.uint8([200, 40, 90])] * 3
    write_dataset(Path("data/odd"), {"s": {"frames": frames}})
    arguments = "interpolate", "odd", "--method", "blend", "--factor", 4, "--out", "slow: é.mp4"
    succeeds(*arguments)
    video = decoded("slow: é.mp4")
    assert len(video) == 9
    assert video[4][8, 8] == pytest.approx([200, 40, 90], abs=4)
    assert "--overwrite" in refusal(*arguments)
    succeeds(*arguments, "--overwrite")


def test_methods_side_by_side_in_an_animation():
    ramp_dataset(counts=[3], step=100)
    succeeds("interpolate", "ramp", "--method", "repeat,blend", "--factor", 2, "--out", "both.webp")
    with Image.open("both.webp") as animation:
        animation.seek(1)
        pixels = np.array(animation.convert("L"))
        assert (animation.n_frames, animation.info["loop"]) == (5, 0)
    assert [pixels[30, 8], pixels[30, 34]] == pytest.approx([0, 50], abs=6)


def test_plain_video_is_offered_a_frame_only_method():
    ramp_dataset(counts=[3])
    succeeds("interpolate", "ramp", "--method", "blend", "--factor", 2, "--out", "plain.mp4")
    message = refusal("interpolate", "plain.mp4", "--method", "event-flow", "--out", "slow.mp4")
    assert "add no motion that the video lacked" in message
    assert "--method flow" in message
    assert "being read" in refusal(
        "interpolate", "plain.mp4", "--method", "flow", "--out", "plain.mp4", "--overwrite"
    )
    succeeds("interpolate", "plain.mp4", "--method", "flow", "--factor", 3, "--out", "slow.mp4")
    assert len(decoded("slow.mp4")) == 13

    succeeds("build", "video", "--source", "plain.mp4", "--upsample", "off", "--device", "cpu")
    assert (
        "add no motion"
        in command("interpolate", "video", "--method", "event-integral", "--out", "b.mp4").stderr
    )


@pytest.mark.parametrize("out", ["slow", "slow.mp4"])
def test_a_failure_midway_leaves_no_output(out):
    ramp_dataset()
    name = write_method("return [frame0] * len(targets_us) * (t0_us < 3000)")
    assert "failed after 3000 us" in refusal("interpolate", "ramp", "--method", name, "--out", out)
    assert sorted(path.name for path in Path().iterdir()) == ["data", "mine.py"]

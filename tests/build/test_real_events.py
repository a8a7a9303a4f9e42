import re
import shutil

import numpy as np
import pytest

from evfi_bench.events.stream import Events
from tests.sources.miniatures import (
    PERIOD_US,
    assert_holds,
    build,
    changed,
    failure,
    intervals,
    only,
    picture,
    scene,
    write_hsergb,
)

FRAMES, T_US, EVENTS = scene()


def convert(tmp_path, events, frames=FRAMES, t_us=T_US, **overrides):
    write_hsergb(tmp_path / "in/far/test/a", frames, t_us, intervals(t_us, events))
    return build("hsergb", tmp_path / "in", tmp_path, overrides)


def test_a_flipped_polarity_is_undone_and_recorded(tmp_path):
    dataset = convert(tmp_path, changed(EVENTS, p=-EVENTS.p))
    assert_holds(only(dataset), FRAMES, T_US, EVENTS)
    assert dataset.manifest.shards[0].sequences[0].repairs == ("undid flipped polarity in the events",)


def test_a_pixel_shift_is_undone(tmp_path):
    sequence = only(convert(tmp_path, changed(EVENTS, x=EVENTS.x + 3)))
    assert sequence.events() == EVENTS


def test_a_frame_that_a_repair_leaves_without_events_is_dropped(tmp_path):
    sequence = only(convert(tmp_path, changed(EVENTS, t_us=EVENTS.t_us + PERIOD_US)))
    assert_holds(sequence, FRAMES[:-1], T_US[:-1], EVENTS.between(T_US[0], T_US[-2]))
    assert "kept frames 0 to 6 of 8" in sequence.repairs[1]


def test_report_changes_nothing(tmp_path):
    flipped = changed(EVENTS, p=-EVENTS.p)
    sequence = only(convert(tmp_path, flipped, alignment="report"))
    assert sequence.events() == flipped
    assert (sequence.info["alignment"]["polarity"], sequence.info["alignment"]["repaired"]) == (-1, False)


def test_another_scenes_events_fail_the_sequence_by_name(tmp_path):
    dataset = convert(tmp_path, EVENTS, [picture(t, seed=5) for t in range(8)])
    assert "--alignment report" in failure(dataset)
    assert (dataset.manifest.failures[0].name, len(dataset)) == ("far/a", 0)


@pytest.mark.parametrize("events", [EVENTS[::5000], Events.empty()])
def test_a_still_scene_converts_and_says_so(tmp_path, events):
    assert only(convert(tmp_path, events, FRAMES[:1] * 8)).info["alignment"]["verdict"] == "too-few-events"


@pytest.mark.parametrize(
    ("key", "plant", "named"),
    [
        ("t", lambda t: t + 6672, r"interval offset of \+1"),
        ("t", lambda t: t + 5000, r"interval offset of \+1|time offset of \+[56]\d\d\d"),
        ("x", lambda x: x + 3, r"pixel shift of \(\+3,"),
        ("p", lambda p: 1 - p, "flipped polarity"),
    ],
)
def test_defects_planted_in_real_hsergb_are_repaired_or_refused_by_name(tmp_path, samples, key, plant, named):
    shutil.copytree(samples / "sensors/hsergb", tmp_path / "in", copy_function=shutil.copyfile)
    for path in (tmp_path / "in").rglob("*.npz"):
        columns = dict(np.load(path))
        np.savez(path, **columns | {key: plant(columns[key])})
    dataset = build("hsergb", tmp_path / "in", tmp_path)
    assert re.search(named, " ".join(only(dataset).repairs) if dataset.complete else failure(dataset))


@pytest.mark.parametrize(("recipe", "frames", "events"), [("hsergb", 9, 392_753), ("bsergb", 5, 623_938)])
def test_the_real_clips_need_no_repair(tmp_path, samples, recipe, frames, events):
    sequence = only(build(recipe, samples / "sensors", tmp_path))
    assert (len(sequence.frames), sequence.event_count + sequence.info["events_outside_frame"]) == (
        frames,
        events,
    )
    assert sequence.info["alignment"]["verdict"] == "aligned"

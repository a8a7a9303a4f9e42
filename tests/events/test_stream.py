import pickle

import numpy as np
import pytest

from evfi_bench import Events, EvfiError


def stream(t_us, p=None):
    return Events(t_us, np.arange(len(t_us)), np.zeros(len(t_us), int), p or [1] * len(t_us))


def test_columns_get_the_standard_types():
    events = Events(np.uint32([5, 7]), np.uint16([1, 2]), [3, 4], [True, False])
    assert [column.dtype for column in events.columns] == [np.int64, np.int16, np.int16, np.int8]
    assert events.p.tolist() == [1, -1]


def test_fractional_coordinates_survive():
    events = Events([0, 1], [10.25, 10.75], [3, 4], [1, 1])
    assert events.x.tolist() == [10.25, 10.75]
    assert events.x.dtype == events.y.dtype == np.float32


def test_unsorted_events_are_sorted_stably_and_the_input_is_untouched():
    t_us = np.array([9, 3, 9, 3])
    assert stream(t_us).x.tolist() == [1, 3, 0, 2]
    assert t_us.tolist() == [9, 3, 9, 3]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"p": [1, 2]}, "Polarity"),
        ({"p": [0, -1]}, "Polarity"),
        ({"p": np.uint8([1, 255])}, "Polarity"),
        ({"t_us": [0.001, 0.002]}, "whole microseconds"),
        ({"t_us": [0, np.nan]}, "whole microseconds"),
        ({"t_us": np.float32([2e7, 3e7])}, "float32 cannot resolve"),
        ({"x": np.uint16([0, 65534])}, "in pixels"),
        ({"y": [0, np.nan]}, "in pixels"),
        ({"x": [0]}, "one length"),
    ],
)
def test_bad_columns_are_refused(change, cause):
    with pytest.raises(EvfiError, match=cause):
        Events(**{"t_us": [0, 1], "x": [0, 1], "y": [0, 1], "p": [1, 1], **change})


def test_adjacent_windows_add_up_and_hold_a_boundary_event_once():
    events = stream([1, 10, 10, 11, 20])
    assert events.between(0, 10).t_us.tolist() == [1, 10, 10]
    assert Events.concatenate([events.between(0, 10), events.between(10, 20)]) == events


def test_epoch_times_a_microsecond_apart_stay_distinct():
    start = 1_700_000_000_000_000
    assert stream([start, start + 1, start + 2]).between(start, start + 1).x.tolist() == [1]


def test_concatenate_merges_overlapping_parts():
    merged = Events.concatenate([stream([1, 5]), Events.empty(), stream([2, 9], [-1, -1])])
    assert (merged.t_us.tolist(), merged.p.tolist()) == ([1, 2, 5, 9], [1, -1, 1, -1])
    assert len(Events.concatenate([])) == 0


def test_reversal_mirrors_time_and_flips_polarity():
    events = stream([110, 130, 200], [1, 1, -1])
    backwards = events.reversed(100, 200)
    assert backwards == Events([100, 170, 190], [2, 1, 0], [0, 0, 0], [1, -1, -1])
    assert backwards.reversed(100, 200) == events


def test_selections_stay_in_time_order():
    events = stream([1, 2, 3], [1, -1, 1])
    assert events[events.p > 0].t_us.tolist() == events[np.array([2, 0])].t_us.tolist() == [1, 3]
    assert events[::-1] == events


def test_events_cross_a_process_boundary():
    assert pickle.loads(pickle.dumps(stream([1, 2]))) == stream([1, 2])

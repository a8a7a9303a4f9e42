import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from evfi_bench.errors import EvfiError
from evfi_bench.events.stream import Events
from tests.sources.miniatures import (
    SIZE,
    assert_holds,
    build,
    changed,
    failure,
    intervals,
    only,
    scene,
    write_images,
    write_lines,
    write_npz,
    write_video,
)

FRAMES, T_US, EVENTS = scene()
GREY = [np.ascontiguousarray(pixels[..., :1]) for pixels in FRAMES]
EPOCH_US = 1_589_163_147_000_000


def write_evt3(path, events, triggers=(), header="% evt 3.0\n"):
    """By hand from the format's words, so that the decoder is not checked against its own encoder."""
    items = [
        (t, [y, 0x2000 | (p > 0) << 11 | x])
        for t, x, y, p in zip(*(c.tolist() for c in events.columns), strict=True)
    ]
    items += [(t, [0xA000 | channel << 8 | rising]) for t, channel, rising in triggers]
    words, high = [], -1
    for t, payload in sorted(items, key=lambda item: item[0]):
        words += [0x8000 | step & 0xFFF for step in range(high + 1, (t >> 12) + 1)]
        words += [0x6000 | t & 0xFFF, *payload]
        high = t >> 12
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode() + np.array(words, "<u2").tobytes())
    return path


def pulses(t_us, channel=0):
    return [edge for t in t_us for edge in ((t, channel, 1), (t + 400, channel, 0))]


def record(source, tmp_path, **options):
    return build("recording", source, tmp_path, {f"options.{key}": value for key, value in options.items()})


def test_evt3_times_are_exact_across_two_wraps_of_its_clock(tmp_path):
    frames, t_us, events = scene(start_us=2 * 2**24 - 35_000)
    events = Events.concatenate(
        [Events([5, 2**24 - 1, 2**24, 40_000_000], [1] * 4, [2] * 4, [1] * 4), events]
    )
    raw = write_evt3(tmp_path / "a.raw", events, pulses(t_us))
    assert_holds(
        only(record(raw, tmp_path, frames=write_images(tmp_path / "f", frames))), frames, t_us, events
    )


def test_triggers_time_a_video_by_channel_and_edge(tmp_path):
    raw = write_evt3(tmp_path / "a.raw", EVENTS, pulses([t - 200 for t in T_US], 1) + pulses(T_US[:2], 6))
    video = write_video(tmp_path / "a.mov", FRAMES)
    assert "channels [1, 6]" in failure(record(raw, tmp_path))
    dataset = record(raw, tmp_path, frames=video, trigger_channel=1, trigger_edge="middle")
    assert_holds(only(dataset), FRAMES, T_US, EVENTS)


@pytest.mark.parametrize("write", [write_images, write_video])
@pytest.mark.parametrize("count", [7, 10])
def test_triggers_and_frames_must_agree_in_number(tmp_path, write, count):
    raw = write_evt3(tmp_path / "a.raw", EVENTS, pulses(range(T_US[0], T_US[0] + count * 5000, 5000)))
    dataset = record(raw, tmp_path, frames=write(tmp_path / "f.mov", FRAMES))
    assert f"a frame for each of {count} triggers, found 8 frames" in failure(dataset)


def test_a_chmd_style_folder_with_a_larger_sensor(tmp_path):
    folder = tmp_path / "in/fan"
    beyond = Events([T_US[2]], [3], [3], [1])
    on_sensor = Events.concatenate([changed(EVENTS, x=2 * EVENTS.x + 20, y=2 * EVENTS.y), beyond])
    write_evt3(folder / "cam.raw", on_sensor, pulses(T_US), "% evt 3.0\n% geometry 1280x720\n")
    write_images(folder / "frames", FRAMES)
    assert "sensor's size, 1280x720, found 96x64" in failure(build("chmd", tmp_path / "in", tmp_path))
    write_lines(folder / "homography.txt", ["0.5, 0, -10", "0, 0.5, 0", "0, 0, 1"])
    sequence = only(build("chmd", tmp_path / "in", tmp_path))
    assert_holds(sequence, FRAMES, T_US, EVENTS)
    assert (sequence.name, sequence.info["events_outside_frame"]) == ("fan", 1)


def test_a_time_offset_moves_the_events_and_a_scale_keeps_fractions(tmp_path):
    raw = write_evt3(tmp_path / "a.raw", changed(EVENTS, t_us=EVENTS.t_us + 5000), pulses(T_US))
    matrix = write_lines(tmp_path / "h.txt", ["0.999 0 0 0 0.999 0 0 0 1"])
    frames = write_images(tmp_path / "f", FRAMES)
    events = only(record(raw, tmp_path, frames=frames, time_offset_us=-5000, homography=matrix)).events()
    assert np.array_equal(events.t_us, EVENTS.t_us)
    assert np.allclose(events.x, EVENTS.x * 0.999, atol=1e-5)


@pytest.mark.parametrize(("unit", "scale"), [("s", 1e-6), ("ms", 1e-3), ("us", 1), ("ns", 1000)])
def test_the_unit_of_timestamps_is_worked_out_aloud(tmp_path, unit, scale):
    raw, frames = write_evt3(tmp_path / "a.raw", EVENTS), write_images(tmp_path / "f", FRAMES)
    assert "--timestamps" in failure(record(raw, tmp_path, frames=frames))
    times = write_lines(tmp_path / "t.txt", range(8))
    assert "Give --time-unit" in failure(
        record(raw, tmp_path, frames=frames, timestamps=write_lines(times, range(90, 98)))
    )
    sequence = only(
        record(raw, tmp_path, frames=frames, timestamps=write_lines(times, [t * scale for t in T_US]))
    )
    assert sequence.t_us.tolist() == T_US
    assert f"read t.txt as {unit}," in sequence.repairs[0]


def test_dat(tmp_path):
    t, x, y, p = (column.astype(np.int64) for column in EVENTS.columns)
    body = np.stack([t, x | y << 14 | (p > 0) << 28], axis=1).astype("<u4").tobytes()
    (tmp_path / "a_cd.dat").write_bytes(b"% Version 2\n% Height 64\n% Width 96\n\x0c\x08" + body)
    write_lines(write_images(tmp_path / "frames", FRAMES) / "timestamps.txt", T_US)
    assert_holds(only(record(tmp_path / "a_cd.dat", tmp_path)), FRAMES, T_US, EVENTS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.raw", b"% evt 3.0\n\x00\x80\x00", "cut short"),
        ("a.raw", b"% evt 2.1\n", "found evt2.1"),
        ("a.raw", b"", "expected a Prophesee RAW file"),
        ("a.dat", b"% Version 2\n\x0c\x08abc", "cut short"),
        ("a.aedat4", b"#!AER-DAT2.0\r\n", "expected an AEDAT4 file"),
        ("a.bag", b"#ROSBAG V2.0\n", "expected a whole ROS 1 bag"),
        ("a.h5", b"text", "expected a whole HDF5 file"),
        ("a.csv", b"t,x,y,p\n", "expected rows of t x y p, found none"),
        ("a.es", b"", "expected events in an .aedat4"),
        ("a.raw", b"% evt 3.0\n", "Frames must be supplied"),
    ],
)
def test_a_bad_event_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    error = failure(record(tmp_path / name, tmp_path))
    assert f"{name}: " in error
    assert message in error


def text_rows(events):
    return (f"{t / 1e6:.9f} {x} {y} {int(p > 0)}" for t, x, y, p in zip(*events.columns, strict=True))


def test_events_txt_and_images_txt(tmp_path):
    write_lines(tmp_path / "slider/events.txt", text_rows(EVENTS))
    write_images(tmp_path / "slider/images", GREY, "frame {}.png")
    rows = [f"{t / 1e6:.9f} images/frame {index}.png" for index, t in enumerate(T_US)]
    write_lines(tmp_path / "slider/images.txt", rows)
    sequence = only(record(tmp_path / "slider", tmp_path))
    assert_holds(sequence, GREY, T_US, EVENTS)
    write_lines(tmp_path / "slider/images.txt", [*rows, "9.0 ../../private.png"])
    assert "line 9: expected a time, then an image's path inside" in failure(
        build("recording", tmp_path / "slider", tmp_path, name="b")
    )


def test_vid2e_output_with_an_interval_that_has_no_file(tmp_path):
    parts = intervals(T_US, EVENTS)[1:]
    for number, part in enumerate(parts):
        write_npz(
            tmp_path / f"events/seq0/{number:010d}.npz", x=part.x, y=part.y, t=part.t_us * 1000, p=part.p
        )
    write_images(tmp_path / "upsampled/seq0/imgs", GREY, "{:08d}.png")
    write_lines(tmp_path / "upsampled/seq0/timestamps.txt", [t / 1e6 for t in T_US])
    sequence = only(record(tmp_path / "events/seq0", tmp_path, frames=tmp_path / "upsampled/seq0"))
    assert_holds(sequence, GREY, T_US, Events.concatenate(parts))


def test_v2e_output_with_its_input_video(tmp_path):
    frames, t_us, events = scene(start_us=0)
    with h5py.File(tmp_path / "events.h5", "w") as file:
        file["events"] = np.stack([*events.columns[:3], events.p > 0], axis=1).astype(np.uint32)
    video = write_video(tmp_path / "input.mov", frames, [t // 1000 for t in t_us])
    assert_holds(only(record(tmp_path / "events.h5", tmp_path, frames=video)), frames, t_us, events)


def test_events_that_do_not_fit_the_frames_are_refused(tmp_path):
    raw = write_evt3(tmp_path / "a.raw", changed(EVENTS, x=EVENTS.x * 2), pulses(T_US))
    assert "need a homography" in failure(record(raw, tmp_path, frames=write_images(tmp_path / "f", FRAMES)))
    write_evt3(tmp_path / "b.raw", EVENTS)
    with pytest.raises(EvfiError, match="belong to one recording"):
        record(tmp_path, tmp_path, frames=tmp_path / "f")


def write_bag(path, frame_t_us, events, topics=("/dvs/events",)):
    from rosbags.rosbag1 import Writer
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("uint16 x\nuint16 y\ntime ts\nbool polarity", "dvs_msgs/msg/Event"))
    definition = "std_msgs/Header header\nuint32 height\nuint32 width\ndvs_msgs/Event[] events"
    store.register(get_types_from_msg(definition, "dvs_msgs/msg/EventArray"))
    names = (
        "builtin_interfaces/msg/Time",
        "std_msgs/msg/Header",
        "sensor_msgs/msg/Image",
        "dvs_msgs/msg/Event",
    )
    time, header, image, event = (store.types[name] for name in names)

    def stamp(t_us):
        return time(int(t_us) // 10**6, int(t_us) % 10**6 * 1000)

    with Writer(path) as bag:

        def write(topic, messages):
            connection = bag.add_connection(topic, messages[0].__msgtype__, typestore=store)
            for order, message in enumerate(messages):
                bag.write(connection, order, store.serialize_ros1(message, message.__msgtype__))

        pairs = zip(frame_t_us, GREY, strict=True)
        write(
            "/dvs/image_raw",
            [image(header(0, stamp(t), ""), *SIZE, "mono8", 0, 96, p.ravel()) for t, p in pairs],
        )
        rows = [event(x, y, stamp(t), bool(p > 0)) for t, x, y, p in zip(*events.columns, strict=True)]
        array = store.types["dvs_msgs/msg/EventArray"]
        for topic in topics:
            write(
                topic,
                [array(header(0, stamp(0), "davis"), *SIZE, part) for part in (rows[:99], [], rows[99:])],
            )
    return path


def write_event_utils_h5(path, frame_t_us, events):
    with h5py.File(path, "w") as file:
        file["events/xs"], file["events/ys"] = events.x, events.y
        file["events/ts"], file["events/ps"] = events.t_us / 1e6, events.p > 0
        for index, (t_us, pixels) in enumerate(zip(frame_t_us, GREY, strict=True)):
            file.create_dataset(f"images/image{index:09d}", data=pixels[..., 0]).attrs["timestamp"] = (
                t_us / 1e6
            )


@pytest.mark.parametrize(("name", "write"), [("desk.bag", write_bag), ("desk.h5", write_event_utils_h5)])
def test_hqf_with_epoch_times_and_a_frame_stamped_backwards(tmp_path, name, write):
    t_us, events = [t + EPOCH_US for t in T_US], changed(EVENTS, t_us=EVENTS.t_us + EPOCH_US)
    assert 1 in np.diff(events.t_us)
    write(tmp_path / name, [*t_us[:4], t_us[1], *t_us[5:]], events)
    sequence = only(build("hqf", tmp_path, tmp_path))
    assert_holds(sequence, GREY, t_us, events)
    assert "moved frame 4" in sequence.repairs[0]


def test_a_stereo_bag_needs_its_topic_named(tmp_path):
    bag = write_bag(tmp_path / "a.bag", T_US, EVENTS, ("/left/events", "/right/events"))
    assert "options.event_topic" in failure(record(bag, tmp_path))
    assert_holds(only(record(bag, tmp_path, event_topic="/right/events")), GREY, T_US, EVENTS)


def test_aedat4_with_frames_imports_and_without_them_asks_for_them(tmp_path):
    # iniVation's dv-processing wrote both files. A frame's time is the middle of its 2 ms exposure.
    folder, origin_us = Path(__file__).parent, 1_600_000_000_000_000
    assert "Frames must be supplied" in failure(record(folder / "events-only.aedat4", tmp_path))
    assert_holds(
        only(record(folder / "with-frames.aedat4", tmp_path)),
        [np.arange(k, k + 192).reshape(12, 16, 1) for k in range(3)],
        origin_us + np.array([1000, 6000, 11_000]),
        Events(origin_us + np.array([1500, 1501, 9000]), [0, 15, 3], [0, 11, 4], [1, -1, 1]),
    )


def test_a_blosc_file_without_its_plugin_says_how_to_install_it(tmp_path, monkeypatch):
    import hdf5plugin

    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, column in zip("txyp", EVENTS.columns, strict=True):
            file.create_dataset(f"events/{key}", data=column, **hdf5plugin.Blosc())
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    monkeypatch.setattr(h5py.h5z, "filter_avail", lambda code: False)
    assert "pip install '.[formats]'" in failure(record(tmp_path / "a.h5", tmp_path))


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "faery", None)
    assert "pip install '.[formats]'" in failure(record(write_evt3(tmp_path / "a.raw", EVENTS), tmp_path))


@pytest.mark.parametrize(
    ("source", "frames", "events"), [("ecd_slider_depth", 5, 50_000), ("davis346_street.aedat4", 4, 6676)]
)
def test_real_recordings_with_frames(tmp_path, samples, source, frames, events):
    sequence = only(record(samples / "sensors" / source, tmp_path))
    assert (len(sequence.frames), len(sequence.events()), sequence.frames[0].shape[2]) == (frames, events, 1)


@pytest.mark.parametrize(
    ("name", "size", "t_us", "count"),
    [
        ("evt2.raw", (480, 640), (913_716_000, 913_813_000), 521_252),
        ("evt3.raw", (720, 1280), (11_718_000, 11_728_000), 219_596),
        ("events-only.aedat4", (240, 320), (1_605_537_493_718_000, 1_605_537_494_300_000), 111_954),
        ("ncars.dat", (100, 120), (0, 100_000), 2009),
    ],
)
def test_real_recordings_without_frames(tmp_path, samples, name, size, t_us, count):
    source = samples / "formats" / name
    assert "Frames must be supplied" in failure(record(source, tmp_path))
    frames = write_images(tmp_path / "f", np.full((2, *size, 1), 128, np.uint8))
    sequence = only(record(source, tmp_path, frames=frames, timestamps=write_lines(tmp_path / "t.txt", t_us)))
    assert len(sequence.events()) == count


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_a_real_aedat4_file_that_is_cut_short_fails(tmp_path, samples, kept):
    whole = (samples / "sensors/davis346_street.aedat4").read_bytes()
    (tmp_path / "a.aedat4").write_bytes(whole[: int(len(whole) * kept)])
    assert "a.aedat4: expected" in failure(record(tmp_path / "a.aedat4", tmp_path))

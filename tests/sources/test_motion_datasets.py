import os
import pickle
import shutil
import zipfile

import h5py
import numpy as np
import pytest

from evfi_bench.errors import EvfiError
from tests.sources.miniatures import SIZE, build, failure, only, scene, write_image, write_images, write_lines

FRAMES, T_US, EVENTS = scene()


def tapvid_video():
    points = np.zeros((2, 3, 2), np.float32)
    points[0] = [0.5 / 96, 0.5 / 64]
    points[1] = [[0.5, 0.5], [0.25, 0.75], [1, 1]]
    return {
        "video": np.stack(FRAMES[:3]),
        "points": points,
        "occluded": np.array([[0, 0, 0], [0, 0, 1]], bool),
    }


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_tapvid_points_become_pixel_centres(tmp_path, protocol):
    with zipfile.ZipFile(tmp_path / "tapvid_davis.zip", "w") as archive:
        archive.writestr("tapvid_davis/tapvid_davis.pkl", pickle.dumps({"goat": tapvid_video()}, protocol))
    dataset = build("tapvid", tmp_path / "tapvid_davis.zip", tmp_path)
    sequence = only(dataset)
    assert np.array_equal(list(sequence.frames), FRAMES[:3])
    assert np.allclose(
        sequence.tracks.positions, [[[0, 0]] * 3, [[47.5, 31.5], [23.5, 47.5], [95.5, 63.5]]], atol=1e-5
    )
    assert sequence.tracks.visible.tolist() == [[True] * 3, [True, True, False]]
    assert sequence.event_count > 0
    assert [(p.task, p.query_mode) for p in dataset.manifest.protocols] == [
        ("tracking", "first"),
        ("tracking", "strided"),
    ]


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_cannot_run_code(tmp_path):
    for content, message in ((MakesFolder(tmp_path / "ran"), "mkdir"), (np.array([{}]), "array of object")):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps({"goat": content}))
        with pytest.raises(EvfiError, match=f"a.pkl: expected a pickle of numeric arrays.*{message}"):
            build("tapvid", tmp_path / "a.pkl", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_tapvid_names_a_video_with_the_wrong_shapes(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"goat": tapvid_video() | {"occluded": np.zeros((3, 2))}}))
    assert "a.pkl, goat: expected the shapes" in failure(build("tapvid", tmp_path / "a.pkl", tmp_path))


CALIBRATION = """
intrinsics:
  camRect0: {camera_matrix: [100, 100, 47.5, 31.5]}
  camRect1: {camera_matrix: [200, 200, 105.5, 63.5]}
extrinsics:
  T_10: [[1, 0, 0, 0.04], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
  R_rect0: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
  R_rect1: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
"""


def write_dsec(root, name="thun_00_a"):
    """The stored events are mirrored, and the images twice as large with a margin on the left."""
    import hdf5plugin

    offset_us = 49_599_000_000
    t_us = [t + offset_us for t in T_US]
    (folder := root / f"train_events/{name}/events/left").mkdir(parents=True)
    columns = {
        "t": EVENTS.t_us.astype("u4"),
        "x": 95 - EVENTS.x,
        "y": EVENTS.y,
        "p": (EVENTS.p > 0).astype("u1"),
    }
    with h5py.File(folder / "events.h5", "w") as file:
        for key, column in columns.items():
            file.create_dataset(f"events/{key}", data=column, **hdf5plugin.Blosc("zstd"))
        file["t_offset"] = offset_us
    with h5py.File(folder / "rectify_map.h5", "w") as file:
        file["rectify_map"] = np.dstack(np.meshgrid(np.arange(95, -1, -1), np.arange(64))).astype("f4")
    large = [np.pad(pixels.repeat(2, 0).repeat(2, 1), ((0, 0), (10, 0), (0, 0)), "edge") for pixels in FRAMES]
    write_images(root / f"train_images/{name}/images/left/rectified", large)
    write_lines(root / f"train_images/{name}/images/timestamps.txt", t_us)
    write_lines(root / f"train_calibration/{name}/calibration/cam_to_cam.yaml", [CALIBRATION])
    flow = np.full((*SIZE, 3), [2**15 + 192, 2**15 - 32, 1], np.uint16)
    flow[0, 0, 2] = 0
    for number in (0, 4):
        write_image(root / f"train_optical_flow/{name}/flow/forward/{number:06d}.png", flow)
    rows = ["# from_timestamp_us, to_timestamp_us", f"{t_us[0]}, {t_us[2]}", f"{t_us[4]}, {t_us[6]}"]
    write_lines(root / f"train_optical_flow/{name}/flow/forward_timestamps.txt", rows)
    return t_us


def test_dsec_brings_everything_into_the_rectified_event_view(tmp_path):
    t_us = write_dsec(tmp_path / "in")
    dataset = build("dsec", tmp_path / "in", tmp_path)
    sequence = only(dataset)
    assert np.array_equal(sequence.events().t_us, EVENTS.t_us + 49_599_000_000)
    assert np.array_equal(sequence.events().x, EVENTS.x)
    assert np.abs(sequence.frames[3].astype(int) - FRAMES[3]).mean() < 1
    assert sequence.info["alignment"]["verdict"] == "aligned"
    assert [flow[:2] for flow in sequence.flows] == [(t_us[0], t_us[2]), (t_us[4], t_us[6])]
    assert sequence.flows[1].flow[5, 5].tolist() == [1.5, -0.25]
    assert sequence.flows[1].valid.sum() == 64 * 96 - 1
    assert [protocol.task for protocol in dataset.manifest.protocols] == ["flow"]


def test_dsec_refuses_8_bit_flow_and_names_a_missing_archive(tmp_path):
    write_dsec(tmp_path / "in")
    write_image(tmp_path / "in/train_optical_flow/thun_00_a/flow/forward/000004.png", FRAMES[0])
    assert "000004.png: expected a PNG with three 16-bit channels" in failure(
        build("dsec", tmp_path / "in", tmp_path)
    )
    shutil.rmtree(tmp_path / "in/train_calibration")
    assert "train_calibration.zip" in failure(build("dsec", tmp_path / "in", tmp_path))

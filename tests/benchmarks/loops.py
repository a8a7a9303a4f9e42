"""The loops that people write by hand for these jobs. They use nothing of evfi-bench.

`python -m tests.benchmarks.loops build|run FRAMES EVENTS` runs one as a whole command.
"""

import sys
from pathlib import Path

import cv2
import numpy as np


def clip_folders(root):
    return sorted(root.glob("sequences/*/*"))


def save_events(folder, index, t_us, x, y, p):
    folder.mkdir(parents=True, exist_ok=True)
    x, y, p = x.astype(np.int16), y.astype(np.int16), p.astype(np.int8)
    np.savez_compressed(folder / f"{index}.npz", t=t_us.astype(np.int64), x=x, y=y, p=p)


def build(frames_root, events_root):
    import esim_py

    simulator = esim_py.EventSimulator(0.2, 0.2, 0, 1e-3, True)
    for number, clip in enumerate(clip_folders(frames_root)):
        seconds = np.arange(7) / 30
        x, y, t, p = simulator.generateFromStampedImageSequence(
            sorted(map(str, clip.glob("*.png"))), seconds
        ).T
        ends = t.searchsorted(seconds, side="right")
        for index in range(6):
            part = slice(ends[index], ends[index + 1])
            save_events(events_root / str(number), index, t[part] * 1e6, x[part], y[part], p[part])


def windows(frames_root, events_root):
    """The three image paths and two event paths of each skip-1 window."""
    for number, clip in enumerate(clip_folders(frames_root)):
        for start in (0, 2, 4):
            images = [str(clip / f"im{start + step}.png") for step in (1, 2, 3)]
            yield images, [events_root / str(number) / f"{start + step}.npz" for step in (0, 1)]


def skimage_scores(prediction, truth):
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255, "channel_axis": 2}
    return peak_signal_noise_ratio(truth, prediction), structural_similarity(prediction, truth, **options)


def run(frames_root, events_root):
    scores = []
    for images, event_files in windows(frames_root, events_root):
        first, truth, last = map(cv2.imread, images)
        height, width, _ = truth.shape
        before, after = (
            np.bincount(file["y"].astype(int) * width + file["x"], file["p"], height * width).reshape(
                height, width, 1
            )
            for file in map(np.load, event_files)
        )
        prediction = (first * np.exp(0.2 * before) + last * np.exp(-0.2 * after)) / 2
        scores.append(skimage_scores(prediction.clip(0, 255).round().astype(np.uint8), truth))
    print(np.mean(scores, axis=0))


def index_add_grid(t_us, x, y, p, bins, size):
    import torch

    position = (t_us - t_us[0]).float() * ((bins - 1) / (t_us[-1] - t_us[0]))
    lower, pixel, area = position.long(), y.long() * size[1] + x, size[0] * size[1]
    upper_weight = (position - lower) * p
    grid = torch.zeros(bins * area, device=t_us.device)
    grid.index_add_(0, lower * area + pixel, p - upper_weight)
    grid.index_add_(0, (lower + 1).clamp(max=bins - 1) * area + pixel, upper_weight)
    return grid.view(bins, *size)


def training_item(images, event_files, left, side):
    import torch

    frames = [torch.from_numpy(cv2.imread(path)) for path in images]
    item = [frame[:side, left : left + side].permute(2, 0, 1).flip(0).contiguous() / 255 for frame in frames]
    for file in map(np.load, event_files):
        grid = index_add_grid(*(torch.from_numpy(file[key]) for key in "txyp"), 8, frames[0].shape[:2])
        item.append(grid[:, :side, left : left + side].contiguous())
    return item


if __name__ == "__main__":
    {"build": build, "run": run}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))

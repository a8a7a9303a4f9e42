import runpy
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import numpy as np
import torch
from PIL import Image


def lively(network, gain=1.0):
    """Random weights that carry a signal to the output. With PyTorch's own, deep inputs hardly matter."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.conv._ConvNd):
            layer.weight.normal_(0, gain / layer.weight[0].numel() ** 0.5)
    return network


def save(network, path="weights.pth", prefix="", key=None):
    state = network.state_dict(prefix=prefix)
    Path(path).parent.mkdir(exist_ok=True)
    torch.save({key: state, "epoch": 1} if key else state, path)


def write_frames(frames, pattern="{}.png"):
    paths = [Path(pattern.format(index)).absolute() for index in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame).save(path)
    return [str(path) for path in paths]


def write_events(scene, pattern, names=("t", "x", "y", "p"), signed=False):
    """One file for each interval between frames, as the datasets have them."""
    edges = [scene["t0_us"], *scene["targets_us"], scene["t1_us"]]
    columns = scene["t"], scene["x"], scene["y"], scene["p"] if signed else (scene["p"] + 1) // 2
    paths = [pattern.format(index) for index in range(len(edges) - 1)]
    for index, path in enumerate(paths):
        inside = (scene["t"] > edges[index]) & (scene["t"] <= edges[index + 1])
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{name: column[inside] for name, column in zip(names, columns, strict=True)})
    return paths


def fractions(scene):
    return ((scene["targets_us"] - scene["t0_us"]) / (scene["t1_us"] - scene["t0_us"])).tolist()


def script(path, *arguments):
    sys.argv = [str(path), *map(str, arguments)]
    return runpy.run_path(str(path), run_name="__main__")


def record(owner, name):
    """Collect what a method returns, before its caller rounds it."""
    results, original = [], getattr(owner, name)

    def recording(*args, **kwargs):
        results.append(original(*args, **kwargs))
        return results[-1]

    setattr(owner, name, recording)
    return results


def unused(*names):
    sys.modules.update({name: MagicMock() for name in names})


def bare(checkout, *names):
    for name in names:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(checkout / name.replace(".", "/"))]


def pictures(tensors, scene, bgr=False):
    """(T, H, W, 3) RGB in 0..255, not rounded."""
    height, width = scene["frames"].shape[1:3]
    frames = torch.cat(list(tensors))[..., :height, :width].clamp(0, 1) * 255
    return [(frames.flip(1) if bgr else frames).permute(0, 2, 3, 1)]

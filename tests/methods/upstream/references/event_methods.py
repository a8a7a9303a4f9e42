import sys
from argparse import Namespace
from importlib import import_module

import numpy as np
import torch
from evfi_worker import operators
from support import bare, lively, pictures, record, save, script, unused, write_events, write_frames


def timelens(checkout, scene):
    unused("pkg_resources")
    from timelens import run_timelens
    from timelens.attention_average_network import AttentionAverage
    from timelens.common.image_sequence import ImageSequence

    save(lively(AttentionAverage()), key="networks")
    write_frames(scene["frames"][1:3], "images/a/{}.png")
    np.savetxt("images/a/timestamp.txt", [scene["t0_us"], scene["t1_us"]])
    write_events(scene, "events/a/{}.npz")
    ImageSequence.to_video = lambda *_: None
    results = record(AttentionAverage, "run_fast")
    run_timelens.run_recursively("weights.pth", "events", "images", "out", 0, len(scene["targets_us"]))
    return pictures([frame for frame, _ in results], scene)


def cbmnet(checkout, scene, size):
    bare(checkout, "models", "utils", "tools")
    unused("correlation_cuda")
    from correlation_package.correlation import CorrelationFunction
    from tools.event_utils import event_reverse, events_to_voxel_grid, extract_events

    CorrelationFunction.apply = lambda first, second, *_: operators.correlation(first, second)
    save(import_module(f"models.final_models.{size}").EventInterpNet(16), prefix="module.")
    write_frames(scene["frames"][1:3], "{:05d}.png")
    files = write_events(scene, "{}.npz", ("timestamp", "x", "y", "polarity"))
    parts = [extract_events(np.load(file)) for file in files]
    height, width = scene["frames"].shape[1:3]
    frames = []
    for cut in range(1, len(parts)):
        before, after = np.concatenate(parts[:cut]), np.concatenate(parts[cut:])
        for name, events in {"0t": before.copy(), "t0": event_reverse(before.copy()), "t1": after}.items():
            np.savez(f"00000_{name}.npz", data=events_to_voxel_grid(events, 16, width, height))
        options = "--sample_folder_path", ".", "--model_name", size, "--ckpt_path", "weights.pth"
        frames.append(script(checkout / "run_samples.py", *options)["output"])
    return pictures(frames, scene)


def timelens_xl(checkout, scene, variant):
    name, steps = variant.split(",")
    bare(checkout, "models", "params", "dataset", "dataset.RC_4816")
    # The trainer's base class needs a GPU and a results folder.
    unused("models.BaseModel")
    sys.modules["models.BaseModel"].BaseModel = type(
        "Base",
        (torch.nn.Module,),
        {"debug": False, "__init__": lambda self, _: torch.nn.Module.__init__(self)},
    )
    from dataset.RC_4816.mixloader import MixLoader
    from easydict import EasyDict
    from params.models import model_arch_config
    from torchvision.transforms import ToTensor

    parts = len(scene["targets_us"]) + 1
    settings = EasyDict(model_config=model_arch_config[name], real_interp=parts)
    model = lively(getattr(import_module(f"models.{name}.run{name}"), name)(settings), 0.85).eval()
    save(model, key="model_state")
    files = write_events(scene, "{}.npz", signed=True)
    events = MixLoader.events_reader(Namespace(echannel=128), files, *scene["frames"].shape[1:3], parts)
    first, last = (ToTensor()(frame)[None] for frame in scene["frames"][1:3])
    return pictures(model.forward(first, last, events[None], int(steps))[0].unbind(1), scene)


def refid(checkout, scene):
    import yaml

    np.int = int
    bare(checkout, "basicsr", "basicsr.data", "basicsr.models", "basicsr.models.archs")
    from basicsr.data.image_sharp_npy_dataset import GoProSharpEventRecurrentDataset
    from basicsr.models.archs import XXNet_final_attenfusion_arch as networks

    settings = yaml.safe_load((checkout / "options/test/GoPro/Test_Final_7skip.yml").read_text())
    network = lively(
        getattr(networks, settings["network_g"].pop("type"))(**settings["network_g"]), 0.7
    ).eval()
    save(network, key="params")
    skip = len(scene["targets_us"])
    write_frames(scene["frames"][[1] * (skip + 1) + [2]], "data/test/GOPR0384_11_00/gt/{}.png")
    write_events(scene, "data/test_event/GOPR0384_11_00/{}.npz", ("timestamp", "x", "y", "polarity"))
    changes = {"dataroot": "data", "phase": "test", "scale": 1, "num_inter_interpolation": skip}
    sample = GoProSharpEventRecurrentDataset(settings["datasets"]["test"] | changes)[0]
    return pictures(network(x=sample["lq"][None], event=sample["voxel"][None]).unbind(1), scene)


def dser_pp(checkout, scene):
    bare(checkout, "model", "util", "common", "predict")
    unused("lpips")
    from model.ourModel import Model
    from predict import pred_utils
    from util import voxelization

    # NumPy has since renamed this keyword.
    voxelization.np = Namespace(reshape=lambda array, newshape: np.reshape(array, newshape))
    pred_utils.device = "cpu"
    model = Model(Namespace(bins=8, beta=0.1, mask_patch_size=32))
    save(lively(model.my_net, 0.8), prefix="module.", key="net")
    images = pred_utils.get_imgs(write_frames(scene["frames"][1:3]), 0, 0)
    parts = len(write_events(scene, "events/{:06d}.npz", signed=True))
    size = scene["frames"].shape[1:3]
    inputs = [
        pred_utils.looking_for_event_index_by_timestamp(".", 8, 0, cut, parts, *size, None, real=True)
        for cut in range(1, parts)
    ]
    return pictures([model.inference(images, *grids_and_mask) for grids_and_mask in inputs], scene, bgr=True)

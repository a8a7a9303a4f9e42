import shutil
import sys
from functools import partialmethod
from importlib import import_module
from inspect import signature
from pathlib import Path

import torch
from evfi_worker import operators
from support import bare, fractions, lively, pictures, record, save, script, unused, write_frames


def rife(checkout, scene, variant):
    if variant == "4":
        return _rife_4(checkout, scene)
    from model.RIFE import Model

    save(lively(Model().flownet), "log/flownet.pkl", "module.")
    first, last = write_frames(scene["frames"][1:3])
    done = script(checkout / "inference_img.py", "--img", first, last, "--exp", 2, "--model", "log")
    frames = done["img_list"][1:-1]
    if variant == "m":
        model = Model(arbitrary=True)
        save(lively(model.flownet), "log/flownet.pkl", "module.")
        frames = [model.inference(done["img0"], done["img1"], timestep=t) for t in fractions(scene)]
    shutil.copy("log/flownet.pkl", "weights.pth")
    return pictures(frames, scene, bgr=True)


def _rife_4(checkout, scene):
    unused("skvideo", "skvideo.io")
    from train_log.RIFE_HDv3 import Model

    if "device" in signature(Model).parameters:
        Model.__init__ = partialmethod(Model.__init__, "cpu")
        Model.device = lambda *_: None
    if (checkout / "train_log/flownet.pkl").exists():
        shutil.copy(checkout / "train_log/flownet.pkl", "flownet.pkl")
    else:
        save(lively(Model().flownet, 0.5), "flownet.pkl", "module.")
    shutil.copy("flownet.pkl", "weights.pth")
    write_frames(scene["frames"][1:3], "in/{}.png")
    done = script(checkout / "inference_video.py", "--img", "in", "--multi", 4, "--model", ".")
    return pictures(done["output"], scene)


def upr_net(checkout, scene, size):
    unused("cupy")
    from core.models.softsplat import softsplat
    from core.pipeline import Pipeline
    from core.utils import correlation

    softsplat._FunctionSoftsplat.apply = operators.splat
    correlation._FunctionCorrelation.apply = operators.correlation
    save(lively(Pipeline({"model_size": size}).model), prefix="module.")
    results = record(Pipeline, "inference")
    first, last = write_frames(scene["frames"][1:3])
    options = "--frame0", first, "--frame1", last, "--save_dir", "out", "--model_file", "weights.pth"
    for t in fractions(scene):
        script(checkout / "demo/interp_imgs.py", *options, "--model_size", size, "--time_period", t)
    return pictures([frame for frame, _ in results], scene, bgr=True)


def bmbc(checkout, scene):
    # PyTorch 1.3.1, which its README requires, had this default.
    torch.nn.functional.grid_sample.__defaults__ = ("bilinear", "zeros", True)
    from model import BMNet, DFNet

    save(BMNet(), "Weights/BMNet_weights.pth")
    save(lively(DFNet(32, 4, 16, 6)), "Weights/DFNet_weights.pth")
    save(torch.nn.Conv2d(3, 64, 7, bias=False), "Weights/context_layer.pth")
    first, last = write_frames(scene["frames"][1:3])
    options = "--first", first, "--second", last, "--output", "out.png"
    return pictures(
        [script(checkout / "run.py", *options, "--time_step", t)["I2"] for t in fractions(scene)], scene
    )


def _septuplet_inputs(checkout, scene):
    bare(checkout, "dataset")
    from dataset.vimeo90k_septuplet import VimeoSepTuplet

    write_frames(scene["frames"][[0, 0, 0, 1, 1, 2, 2, 3]], "sequences/a/b/im{}.png")
    for split in ("train", "test"):
        Path(f"sep_{split}list.txt").write_text("a/b")
    return [frame[None] for frame in VimeoSepTuplet(".", is_training=False)[0][0]]


def vfit(checkout, scene, size):
    unused("cupy_module", "cupy_module.adacof")
    sys.modules["cupy_module"].adacof.FunctionAdaCoF.apply = operators.adacof
    network = import_module(f"model.VFIT_{size}").UNet_3D_3D(n_inputs=4, joinType="concat").eval()
    save(network, prefix="module.", key="state_dict")
    return pictures([network(_septuplet_inputs(checkout, scene))], scene)


def flavr(checkout, scene, factor):
    from model.FLAVR_arch import UNet_3D_3D

    network = lively(UNet_3D_3D("unet_18", n_inputs=4, n_outputs=int(factor) - 1), 1.4).eval()
    save(network, prefix="module.", key="state_dict")
    frames = network(_septuplet_inputs(checkout, scene))
    return pictures([frames[round(t * int(factor)) - 1] for t in fractions(scene)], scene)

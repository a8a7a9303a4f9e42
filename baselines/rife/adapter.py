from inspect import signature

import torch
from evfi_worker.checkout import Refused, placeholders
from evfi_worker.frames import bisect, pad, swap_red_blue


class Paper:
    """RIFE and RIFE_m of ECCV 2022."""

    def __init__(self, checkout):
        if not (checkout.root / "model/IFNet_m.py").exists():
            raise Refused(f"{checkout.weights_file} is not for 4.x, so it needs a checkout of ECCV2022-RIFE")
        checkout.packages("model")
        from model.IFNet import IFNet
        from model.IFNet_m import IFNet_m

        self.network = checkout.load({"RIFE": IFNet, "RIFE_m": IFNet_m})
        # IFNet accepts a time step and ignores it.
        self.midpoint_only = checkout.label == "RIFE"
        if self.midpoint_only:
            checkout.notes["times"] = "by repeated halving"

    def interpolate(self, window):
        first, last = (pad(swap_red_blue(frame), 32) for frame in (window.frame0, window.frame1))
        if self.midpoint_only:
            frames = bisect(window, first, last, self._frame)
        else:
            frames = [self._frame(first, last, t) for t in window.fractions]
        return map(swap_red_blue, frames)

    def _frame(self, first, last, t=0.5):
        return self.network(torch.cat([first, last], 1), [4, 2, 1], timestep=t)[2][2]


class Practical:
    """4.x, whose code comes with each download. It is fed as by Practical-RIFE's video script."""

    def __init__(self, checkout):
        if not (checkout.root / "train_log/RIFE_HDv3.py").exists():
            raise Refused(f"RIFE 4.x needs the .py files of its download in {checkout.root / 'train_log'}")
        checkout.packages("model", "train_log")
        placeholders("torchvision.models")
        from train_log.RIFE_HDv3 import Model

        self.model = Model(checkout.device) if "device" in signature(Model).parameters else Model()
        # The downloads keep the weights of training aids that their code no longer builds.
        unbuilt = [
            f"{part}."
            for part in ("block_tea", "teacher", "caltime")
            if not hasattr(self.model.flownet, part)
        ]
        checkout.weights = {
            key: value for key, value in checkout.weights.items() if not key.startswith(tuple(unbuilt))
        }
        checkout.load({"RIFE 4.x": lambda: self.model.flownet})

    def interpolate(self, window):
        first, last = pad(window.frame0, 128), pad(window.frame1, 128)
        return [self.model.inference(first, last, t) for t in window.fractions]


def Adapter(checkout):
    has_four_blocks = any(key.startswith("block3.") for key in checkout.weights)
    return Practical(checkout) if has_four_blocks else Paper(checkout)

from functools import partial
from importlib import import_module

import numpy as np
import torch
from evfi_worker.checkout import Refused, placeholders
from evfi_worker.frames import pad
from evfi_worker.inputs import Unsupported, event_work

BINS = 128
FOLDERS = {"TimeLens-XL": "Expv8_large", "TimeLens-XL light": "Expv8_Lights3"}


class Adapter:
    def __init__(self, checkout):
        self.min_steps = checkout.options["min_steps"]
        if self.min_steps < 1 or BINS % self.min_steps:
            raise Refused(f"min_steps must be a power of two up to {BINS}, not {self.min_steps}")
        checkout.packages("models", "tools", "dataset", "dataset.RC_4816")
        placeholders("natsort", "PIL", "torchvision.transforms", "dataset.BaseLoaders.mixbaseloader")
        from dataset.RC_4816.mixloader import sample_events_to_grid

        self.to_grid = sample_events_to_grid
        # A checkpoint holds the trainer around the network, with one more prefix if it used several GPUs.
        checkout.weights = {
            key[len("net.") :].replace("module.", "", 1): value
            for key, value in checkout.weights.items()
            if key.startswith("net.")
        }
        self.network = checkout.load(
            {label: partial(build, checkout, name) for label, name in FOLDERS.items()}
        )

    def interpolate(self, window):
        parts = window.even_parts()
        if BINS % parts:
            raise Unsupported(
                f"its {BINS} time bins cannot be shared equally among the steps of skip {parts - 1}"
            )
        steps = max(parts, self.min_steps)
        frames = torch.cat([window.frame0, window.frame1], 1)
        grid = self._grid(window, parts).to(frames.device)
        return self.network(pad(frames, 4), pad(grid, 4), steps, window.steps_wanted(steps))[0].unbind(1)

    @event_work()
    def _grid(self, window, parts):
        # Upstream bins each frame interval's events on their own.
        edges = [0, *window.targets_us, window.duration_us]
        grids = [
            self.to_grid(
                BINS // parts,
                *window.size,
                *window.events.between(start, end).rows("xytp", np.float32).T.copy(),
            )
            for start, end in zip(edges, edges[1:])
        ]
        return torch.from_numpy(np.concatenate(grids))[None]


def build(checkout, name):
    checkout.packages(f"models.{name}", f"models.{name}.archs")
    module = import_module(f"models.{name}.archs.XXNet_final_attenfusion_arch")
    return module.FinalBidirectionAttenfusion(
        base_channel=32, echannel=BINS, img_chn=6, num_decoder=8, pos_e=0.2, neg_e=0.2
    )

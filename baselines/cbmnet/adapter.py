from functools import partial

import numpy as np
import torch
from evfi_worker import operators
from evfi_worker.checkout import provide
from evfi_worker.frames import pad
from evfi_worker.inputs import event_work

BINS = 16


class Adapter:
    def __init__(self, checkout):
        checkout.packages("models", "tools")
        operators.provide_timm()
        provide(
            "correlation_package.correlation",
            Correlation=lambda max_displacement, **_: partial(operators.correlation, radius=max_displacement),
        )
        checkout.notes["operators"] = operators.NOTE
        from models.final_models import ours, ours_large
        from tools import event_utils

        self.upstream = event_utils
        self.network = checkout.load({"CBMNet-L": ours_large.EventInterpNet, "CBMNet": ours.EventInterpNet})
        self.network.set_mode("joint")

    def interpolate(self, window):
        for target_us in window.targets_us:
            before, after = window.split(target_us)
            inputs = {
                "image_input0": window.frame0,
                "image_input1": window.frame1,
                "event_input_0t": self._grid(before, window),
                "event_input_t0": self._grid(before, window, backwards=True),
                "event_input_t1": self._grid(after, window),
            }
            batch = {name: pad(value.to(window.frame0.device), 64) for name, value in inputs.items()}
            yield self.network(batch)["interp_out"][0]

    @event_work()
    def _grid(self, events, window, backwards=False):
        height, width = window.size
        grid = np.zeros((BINS, height, width), np.float32)
        if len(events):
            rows = self.upstream.event_reverse(events.rows("txyp")) if backwards else events.rows("txyp")
            grid = self.upstream.events_to_voxel_grid(rows, BINS, width, height)
        return torch.from_numpy(grid)[None]

"""Upstream chains its networks in a script, with no function to call, so the chain is here."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional as F


class Adapter:
    def __init__(self, checkout):
        # The default of PyTorch 1.3, for which BMBC was written and trained. Today's shifts every warp.
        F.grid_sample = partial(F.grid_sample, align_corners=True)
        from model import BMNet, DFNet, DynFilter
        from utils import warp

        parts = {
            "BMNet_weights": BMNet(),
            "DFNet_weights": DFNet(32, 4, 16, 6),
            "context_layer": nn.Conv2d(3, 64, 7, padding=3, bias=False),
        }
        checkout.load({"BMBC": lambda: nn.ModuleDict(parts)})
        self.motion_network, self.filter_network, self.context = parts.values()
        self.apply_filters = DynFilter().to(checkout.device)
        self.warp = warp

    def interpolate(self, window):
        first, last = (
            torch.cat([frame, self.context(frame).relu()], 1) for frame in (window.frame0, window.frame1)
        )
        # The network gives half the motion from the first frame to the last, as seen from time t.
        from_first, from_last = self._motion(window, 0), self._motion(window, 1)
        for t in window.fractions:
            candidates = [
                self.warp(source, 2 * distance * motion)
                for motion in (from_first, from_last, self._motion(window, t))
                for source, distance in ((first, -t), (last, 1 - t))
            ]
            filters = self.filter_network(torch.cat([window.frame0, *candidates, window.frame1], 1)).softmax(
                1
            )
            colours = torch.stack([candidate[:, :3] for candidate in candidates], 2).unbind(1)
            yield torch.cat([self.apply_filters(colour, filters) for colour in colours], 1)

    def _motion(self, window, t):
        height, width = window.size
        resized = height + -height % 32, width + -width % 32
        pair = F.interpolate(torch.cat([window.frame0, window.frame1], 1), resized, mode="bilinear")
        motion = F.interpolate(self.motion_network(pair, time=t), window.size, mode="bilinear")
        return motion * motion.new_tensor([width / resized[1], height / resized[0]])[:, None, None]

from types import SimpleNamespace

import numpy as np
import torch
from evfi_worker import operators
from evfi_worker.checkout import placeholders, provide
from evfi_worker.frames import swap_red_blue
from evfi_worker.inputs import event_work

SETTINGS = SimpleNamespace(bins=8, beta=0.1, mask_patch_size=32)


class Adapter:
    def __init__(self, checkout):
        checkout.packages("model", "util", "common", "predict")
        placeholders("cv2", "PIL", "scipy.io", "skimage.metrics", "common.visualization_tools")
        provide("torchvision.ops", DeformConv2d=operators.DeformConv2d)
        checkout.notes["operators"] = operators.NOTE
        from common.size_adapter import ImgAndEventSizeAdapter
        from model.ourNet import MyNet
        from predict import pred_utils
        from util import voxelization

        # Its own version passes NumPy a keyword that has been removed.
        voxelization.flatten_and_unflatten = lambda grid: (grid.flatten(), lambda flat: flat.view(grid.shape))
        pred_utils.device = checkout.device
        self.upstream = pred_utils
        self.padding = ImgAndEventSizeAdapter()
        self.network = checkout.load({"DSER++": lambda: MyNet(SETTINGS)})

    def interpolate(self, window):
        # The middle channels are where training puts the true frame.
        images = torch.cat([swap_red_blue(window.frame0), 0 * window.frame0, swap_red_blue(window.frame1)], 1)
        for target_us in window.targets_us:
            inputs = self.padding.pad(images, *self._grids_and_mask(window, target_us))
            yield swap_red_blue(self.padding.unpad(self.network(*inputs, SETTINGS.bins)[3][0]))

    @event_work()
    def _grids_and_mask(self, window, target_us):
        sides = [
            self.upstream.EventSequence(events.rows("xytp", np.float32), *window.size)
            if len(events)
            else None
            for events in window.split(target_us)
        ]
        return self.upstream.get_voxel_and_mask(SETTINGS.bins, *sides, *window.size)

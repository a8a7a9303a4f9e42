import numpy as np
import torch
from evfi_worker.checkout import placeholders
from evfi_worker.frames import pad
from evfi_worker.inputs import event_work


class Adapter:
    def __init__(self, checkout):
        checkout.packages("basicsr", "basicsr.data", "basicsr.models", "basicsr.models.archs")
        placeholders("torchvision", "basicsr.utils", "timm.models.layers")
        # Its voxel grid uses this alias, which NumPy has dropped.
        np.int = int
        from basicsr.data.event_util import events_to_voxel_grid
        from basicsr.models.archs.XXNet_final_attenfusion_arch import FinalBidirectionAttenfusion as Network

        self.to_grid = events_to_voxel_grid
        self.network = checkout.load({"REFID": lambda: Network(6, 2, num_encoders=3, num_block=1)})

    def interpolate(self, window):
        frames = pad(torch.cat([window.frame0, window.frame1], 1), 8)
        grid = pad(self._grid(window, window.even_parts()).to(frames.device), 8)
        return self.network(frames, torch.stack([grid[:, :-1], grid[:, 1:]], 2)).unbind(1)

    @event_work()
    def _grid(self, window, bins):
        # Not normalised: upstream's settings ask for it, but its loader throws the result away.
        height, width = window.size
        if not len(window.events):
            return torch.zeros(1, bins, height, width)
        return torch.from_numpy(self.to_grid(window.events.rows("txyp", np.float32), bins, width, height))[
            None
        ]

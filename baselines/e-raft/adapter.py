import numpy as np
import torch
from evfi_worker.checkout import placeholders
from evfi_worker.frames import pad
from evfi_worker.inputs import Unsupported, event_work

BINS = 15
# As in RAFT, smaller frames give NaN.
SMALLEST_SIDE = 128


class Adapter:
    def __init__(self, checkout):
        checkout.packages("model", "utils")
        placeholders("scipy.spatial", "matplotlib")
        from model.eraft import ERAFT
        from utils.dsec_utils import VoxelGrid

        self.voxel_grid = VoxelGrid
        self.network = checkout.load({"E-RAFT": lambda: ERAFT({"subtype": "standard"}, BINS)})

    def flow(self, window):
        earlier, current = (
            window.events.between(-window.duration_us, 0),
            window.events.between(0, window.duration_us),
        )
        if len(current) and not len(earlier):
            raise Unsupported("it needs the events of the interval before each pair of frames, and got none")
        grids = [self._grid(events, window.size).to(window.frame0.device) for events in (earlier, current)]
        # Its padder refuses any size but the first that it saw.
        self.network.image_padder.pad_width = None
        return self.network(*(pad(grid, 1, least=SMALLEST_SIDE) for grid in grids))[1][-1]

    @event_work()
    def _grid(self, events, size):
        if not len(events) or events.t[0] == events.t[-1]:
            return torch.zeros(1, BINS, *size)
        t, x, y, p = torch.from_numpy(events.rows("txyp", np.float32)).t()
        return self.voxel_grid((BINS, *size), normalize=True).convert(
            {"t": t, "x": x, "y": y, "p": (p + 1) / 2}
        )[None]

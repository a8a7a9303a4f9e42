import sys
from argparse import Namespace

from evfi_worker.checkout import Refused, placeholders
from evfi_worker.frames import pad

# Below this the coarsest level of the correlation pyramid is one pixel wide, and the flow is NaN.
SMALLEST_SIDE = 128


class Adapter:
    def __init__(self, checkout):
        self.iterations = checkout.options["iterations"]
        if self.iterations < 1:
            raise Refused(f"iterations must be at least 1, not {self.iterations}")
        sys.path.insert(0, str(checkout.root / "core"))
        placeholders("scipy")
        from utils.utils import InputPadder

        from raft import RAFT

        self.padder = InputPadder
        self.network = checkout.load(
            {
                "RAFT": lambda: RAFT(Namespace(small=False, mixed_precision=False)),
                "RAFT-small": lambda: RAFT(Namespace(small=True, mixed_precision=False)),
            }
        )

    def flow(self, window):
        frames = [
            pad(frame * 255, 1, mode="replicate", least=SMALLEST_SIDE)
            for frame in (window.frame0, window.frame1)
        ]
        padder = self.padder(frames[0].shape)
        return padder.unpad(self.network(*padder.pad(*frames), iters=self.iterations, test_mode=True)[1])

"""Blends the keyframes and adds the events so far. The option `fault` makes it go wrong on request."""

import os
import signal
import sys
import time

import numpy as np
import torch
from evfi_worker.frames import pad
from evfi_worker.inputs import event_work


def say_and(action):
    print("the last words", flush=True)
    action()


FAULTS = {
    "": lambda: None,
    "raise": lambda: 1 / 0,
    "exit": lambda: say_and(lambda: sys.exit(3)),
    "segfault": lambda: say_and(lambda: os.kill(os.getpid(), signal.SIGSEGV)),
    "killed": lambda: say_and(lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "memory": lambda: torch.empty(2**60, dtype=torch.uint8),
    "hang": lambda: say_and(lambda: time.sleep(600)),
    "import": lambda: __import__("not_installed_anywhere"),
    "nan": lambda: float("nan"),
}


class Adapter:
    def __init__(self, checkout):
        checkout.packages("model")
        from model.blend import Blend

        self.options = checkout.options
        self.network = checkout.load({"Toy": lambda: Blend(3), "Toy grey": lambda: Blend(1)})
        checkout.notes["sees_harness"] = str("evfi_bench" in sys.modules)

    def interpolate(self, window):
        poison = FAULTS[self.options["fault"]]() or 0
        for target_us, t in zip(window.targets_us, window.fractions):  # noqa: B905
            with event_work():
                events, total = window.split(target_us)[0], np.zeros(window.size, np.float32)
                np.add.at(total, (events.y.astype(int), events.x.astype(int)), events.p)
            frame = self.network(window.frame0, window.frame1, t)
            yield pad(frame + self.options["event_gain"] * torch.from_numpy(total) + poison, 8)

    def flow(self, window):
        """The first event's time as x, and the number of events as y."""
        values = torch.tensor([window.events.t[0], len(window.events)])
        return pad(values.view(1, 2, 1, 1).expand(1, 2, *window.size).float(), 8)

    def track(self, frames, queries):
        """Each point moves right by its frame's brightness, and is visible from its query on."""
        moves = torch.stack([255 * frames.mean((1, 2, 3)), torch.zeros(len(frames))], 1)
        return queries[:, None, 1:] + moves, torch.arange(len(frames)) >= queries[:, :1]

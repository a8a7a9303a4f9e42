"""Run one method the way its authors do: `python run.py CASE CHECKOUT`, in a folder holding scene.npz.

It leaves the weights, in upstream's own layout, and expected.npz. Nothing of an adapter is used, except the
stand-ins for CUDA kernels, which have tests of their own.
"""

import sys
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).parents[4] / "evfi_bench/methods/upstream"))

import event_methods
import frame_methods
import motion_methods

case, checkout = sys.argv[1], Path(sys.argv[2])
sys.dont_write_bytecode = True
sys.path.insert(0, str(checkout))
torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self
torch.manual_seed(0)
torch.set_grad_enabled(False)
name, _, variant = case.partition(":")
reference = {**vars(frame_methods), **vars(event_methods), **vars(motion_methods)}[name.replace("-", "_")]
results = reference(checkout, dict(np.load("scene.npz")), *filter(None, [variant]))
np.savez("expected.npz", *(np.asarray(result) for result in results))

"""Muon (Jordan et al., 2024): momentum whose update to each weight matrix is made orthogonal.

PyTorch's own takes only 2-D weights, one at a time. This one takes convolutions, and stacks all weights of
like size into one batch, since a small model's step would otherwise go on launching kernels.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


def suits_muon(weight: Tensor) -> bool:
    """Biases, norms, depthwise filters and narrow heads do better under AdamW."""
    return weight.ndim >= 2 and min(len(weight), weight[0].numel()) >= 12


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of wide `matrices` (N, rows, columns) near 1. Zero padding stays zero."""
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices.float()


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so that one learning rate serves both."""

    def __init__(self, weights: Sequence[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._weights = list(weights)
        # All weights lie end to end in one buffer, whose last place is the zero that pads the stacks.
        padding = sum(weight.numel() for weight in weights)
        self._flat = weights[0].new_zeros(padding + 1)
        self._scale = torch.zeros_like(self._flat)
        places = torch.arange(padding + 1, device=self._flat.device)
        self._views, by_rows, offset = [], defaultdict(list), 0
        for weight in weights:
            self._views.append(self._flat.as_strided(weight.shape, weight.stride(), offset))
            matrix = places.as_strided(weight.shape, weight.stride(), offset).flatten(1)
            matrix = matrix.T if len(matrix) > matrix.shape[1] else matrix
            self._scale[matrix] = 0.2 * matrix.shape[1] ** 0.5
            by_rows[(len(matrix) - 1).bit_length()].append(matrix)
            offset += weight.numel()
        self._stacks = []
        for bits, matrices in by_rows.items():
            columns = -(-max(matrix.shape[1] for matrix in matrices) // 8) * 8
            stack = places.new_full((len(matrices), 2**bits, columns), padding)
            for slot, matrix in zip(stack, matrices, strict=True):
                slot[: len(matrix), : matrix.shape[1]] = matrix
            self._stacks.append(stack)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self._weights
        ]
        torch._foreach_copy_(self._views, gradients)
        momentum = self.state[self._weights[0]].setdefault("momentum", torch.zeros_like(self._flat))
        direction = self._flat.lerp(momentum.lerp_(self._flat, 1 - _MOMENTUM), _MOMENTUM)
        for stack in self._stacks:
            self._flat[stack] = orthogonalise(direction[stack])
        self._flat *= self._scale
        settings = self.param_groups[0]
        torch._foreach_mul_(self._weights, 1 - settings["lr"] * settings["weight_decay"])
        torch._foreach_add_(self._weights, self._views, alpha=-settings["lr"])

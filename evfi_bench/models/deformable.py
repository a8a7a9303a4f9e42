"""Modulated deformable convolution, equal to torchvision's and several times faster on a CPU."""

from torch import Tensor, nn

from evfi_bench.models.layers import conv
from evfi_bench.models.sampling import pixel_grid, sample, window_offsets

TAPS = 9


class DeformableConv(nn.Module):
    """3x3 with one offset group: one `grid_sample` for all taps, then a 1x1 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix = conv(inputs * TAPS, outputs, 1)

    def forward(self, features: Tensor, offsets: Tensor, modulation: Tensor) -> Tensor:
        """`offsets` is (B, 18, H, W), as x then y for each tap; `modulation` is (B, 9, H, W)."""
        batch, channels, height, width = features.shape
        taps = window_offsets(1, features.device)[None, :, :, None, None]
        positions = pixel_grid(features)[:, None] + taps + offsets.unflatten(1, (TAPS, 2))
        values = sample(features, positions.permute(0, 1, 3, 4, 2).flatten(1, 2), outside="zeros")
        values = values.unflatten(2, (TAPS, height)) * modulation[:, None]
        return self.mix(values.reshape(batch, channels * TAPS, height, width))

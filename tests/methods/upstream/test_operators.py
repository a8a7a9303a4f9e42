import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from evfi_bench.methods.upstream.evfi_worker.operators import DeformConv2d, adacof, correlation, splat


def image(*planes):
    return torch.tensor([planes], dtype=torch.float32)


def test_correlation_worked_by_hand():
    first = image([[1, 0], [0, 0]], [[2, 0], [0, 0]])
    second = image([[1, 2], [3, 4]], [[10, 20], [30, 40]])
    volume = correlation(first, second, radius=1)
    # From the top left pixel: (1 * a + 2 * 10a) / 2 for each neighbour a, row by row, and 0 outside.
    assert volume[0, :, 0, 0].tolist() == [0, 0, 0, 0, 10.5, 21, 0, 31.5, 42]
    assert correlation(first, second).shape == (1, 81, 2, 2)


def test_splat_worked_by_hand():
    values = image([[8, 0, 4], [0, 1, 0]])
    flow = image([[0.25, 0, 0.5], [0, -1, 0]], [[0.5, 0, -0.75], [0, 0, 0]])
    # 8 is shared 3:1 across and evenly down. Of 4, one eighth stays in the frame. 1 joins the bottom left.
    assert_close(splat(values, flow), image([[3, 1, 0.5], [4, 1, 0]]))


def test_splat_is_the_transpose_of_bilinear_sampling():
    generator = torch.Generator().manual_seed(0)
    values, probe, flow = (torch.randn(2, channels, 5, 6, generator=generator) for channels in (3, 3, 2))
    y, x = torch.meshgrid(torch.arange(5), torch.arange(6), indexing="ij")
    grid = torch.stack([(x + 2 * flow[:, 0]) / 2.5 - 1, (y + 2 * flow[:, 1]) / 2 - 1], -1)
    sampled = F.grid_sample(probe, grid, align_corners=True)
    assert_close((splat(values, 2 * flow) * probe).sum((2, 3)), (values * sampled).sum((2, 3)))


@pytest.mark.parametrize(
    ("down", "right", "expected"),
    [
        (0, 0, 16),
        (0.5, 0.25, (0.75 * 16 + 0.25 * 32 + 0.75 * 128 + 0.25 * 256) / 2),
        # Truncation: 1.5 * 16 - 0.5 * 32, where true bilinear sampling gives 12.
        (0, -0.5, 8),
        (-1, 0, 2),
        (7, -9, 64),
    ],
)
def test_adacof_worked_by_hand(down, right, expected):
    padded = image([[1, 2, 4], [8, 16, 32], [64, 128, 256]])
    centre = F.one_hot(torch.tensor(4), 9).float().view(1, 9, 1, 1)
    assert adacof(padded, 3 * centre, down * centre, right * centre, 1).item() == 3 * expected


def test_adacof_without_offsets_is_a_dilated_convolution():
    generator = torch.Generator().manual_seed(0)
    padded, kernel = torch.randn(2, 3, 8, 9, generator=generator), torch.randn(9, generator=generator)
    weights = kernel.view(1, 9, 1, 1).expand(2, 9, 4, 5)
    expected = F.conv2d(padded, kernel.view(1, 1, 3, 3).expand(3, 1, 3, 3), dilation=2, groups=3)
    assert_close(adacof(padded, weights, 0 * weights, 0 * weights, 2), expected)


def test_deformable_convolution_worked_by_hand():
    layer = DeformConv2d(1, 1, 3, 1, 1).requires_grad_(False)
    layer.bias.fill_(1)
    layer.weight.zero_()[0, 0, 1, 2] = 4
    offsets = torch.zeros(1, 18, 1, 3)
    offsets[0, 10], offsets[0, 11] = 0.5, -0.25
    # The tap right of the centre reads x + 0.75, half a row below: the other half is outside.
    result = layer(image([[4, 8, 16]]), offsets, torch.full((1, 9, 1, 3), 0.5))
    assert_close(result, image([[1 + 7, 1 + 14, 1 + 4]]))

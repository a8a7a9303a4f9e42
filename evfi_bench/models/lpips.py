"""LPIPS (Zhang et al., 2018) on VGG-16, as a metric and as a loss, without torchvision."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from evfi_bench.errors import EvfiError, import_extra

BACKBONE_REPOSITORY = "timm/vgg16.tv_in1k"
BACKBONE_FILE = "model.safetensors"
FOLDER_VARIABLE = "EVFI_BENCH_VGG16"

# Width and number of convolutions of each stage. The distance is taken at the end of every stage.
_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_SMALLEST_SIDE = 2 ** (len(_STAGES) - 1)


class Lpips(nn.Module):
    """Takes two (N, 3 or 1, H, W) RGB or grey batches in 0..1 and gives N distances."""

    name = "LPIPS-VGG"
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for width, depth in _STAGES:
            for _ in range(depth):
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
                channels = width
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1, bias=False) for width, _ in _STAGES)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)
        self.requires_grad_(False).eval()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if first.shape != second.shape or first.ndim != 4 or first.shape[1] not in (1, 3):
            raise EvfiError(
                f"LPIPS needs two batches of one shape (N, 3 or 1, H, W), "
                f"not {tuple(first.shape)} and {tuple(second.shape)}."
            )
        if not (first.is_floating_point() and second.is_floating_point()):
            raise EvfiError(f"LPIPS needs floats in 0..1, not {first.dtype} and {second.dtype}.")
        if min(first.shape[2:]) < _SMALLEST_SIDE:
            raise EvfiError(
                f"LPIPS needs at least {_SMALLEST_SIDE} pixels a side, not {tuple(first.shape[2:])}."
            )
        stages = zip(self.heads, self._unit_features(first), self._unit_features(second), strict=True)
        return torch.stack([head((a - b).square()).float().mean((1, 2, 3)) for head, a, b in stages]).sum(0)

    def _unit_features(self, images: Tensor) -> Iterator[Tensor]:
        features = (images - self.mean) / self.deviation
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                exact = features.float()
                # The floor keeps the gradient finite at a pixel where no channel fires.
                length = exact.square().sum(1, keepdim=True).clamp_min(1e-24).sqrt()
                yield exact / (length + 1e-10)
                if layer is self.features[-1]:
                    return
            features = layer(features)


def load_lpips(folder: str | Path | None = None) -> Lpips:
    """LPIPS with its released weights, frozen, on the CPU.

    The backbone is read from `folder` or else $EVFI_BENCH_VGG16, a copy of timm/vgg16.tv_in1k.
    With neither, it comes from the Hugging Face cache and is downloaded on first use.
    """
    heads = _head_weights()
    path = _backbone_file(folder or os.environ.get(FOLDER_VARIABLE))
    # Building the layers draws random numbers, which must not move a seeded training run.
    with torch.random.fork_rng(devices=[]):
        model = Lpips()
    try:
        with safe_open(path, "pt") as file:
            backbone = {key: file.get_tensor(f"features.{key}") for key in model.features.state_dict()}
        model.features.load_state_dict(backbone)
    except (OSError, SafetensorError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise EvfiError(f"{path}: not the VGG-16 weights of {BACKBONE_REPOSITORY}: {cause}") from error
    model.heads.load_state_dict(heads)
    return model


def _head_weights() -> dict[str, Tensor]:
    # The package is only located: importing it would need torchvision.
    package = find_spec("lpips")
    path = Path(package.origin).parent / "weights/v0.1/vgg.pth" if package and package.origin else None
    if path is None or not path.is_file():
        raise EvfiError(
            "LPIPS needs the weights inside the lpips package. Install it with: pip install --no-deps lpips"
        )
    released = torch.load(path, map_location="cpu", weights_only=True)
    return {f"{stage}.weight": released[f"lin{stage}.model.1.weight"] for stage in range(len(_STAGES))}


def _backbone_file(folder: str | Path | None) -> Path:
    if folder:
        return Path(folder).expanduser() / BACKBONE_FILE
    hub = import_extra("huggingface_hub", "lpips")
    cached = hub.try_to_load_from_cache(BACKBONE_REPOSITORY, BACKBONE_FILE)
    try:
        return Path(
            cached if isinstance(cached, str) else hub.hf_hub_download(BACKBONE_REPOSITORY, BACKBONE_FILE)
        )
    except Exception as error:
        raise EvfiError(
            f"LPIPS needs {BACKBONE_FILE} of huggingface.co/{BACKBONE_REPOSITORY}, which did not download "
            f"({type(error).__name__}). Put it in a folder and set {FOLDER_VARIABLE} to that folder."
        ) from error

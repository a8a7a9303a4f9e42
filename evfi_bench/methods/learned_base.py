"""Running a trained network behind the method contract."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evfi_bench.errors import EvfiError
from evfi_bench.events.images import check_frame
from evfi_bench.events.stream import Events
from evfi_bench.files import sha256_of
from evfi_bench.methods.contract import Provenance, positions
from evfi_bench.models.network import Prediction, Tensors
from evfi_bench.models.weights import load_weights, shipped_weights
from evfi_bench.models.window import Arrays, Window


class LearnedMethod:
    model: str

    def __init__(self, weights: Path | None = None, device: str = "cpu") -> None:
        path = weights or shipped_weights(self.model)
        network, info = load_weights(path, self.model)
        self.network, self.device = network.eval().requires_grad_(False).to(device), device
        self.event_seconds = 0.0
        self.provenance = Provenance(
            weights_sha256=sha256_of(path),
            weight_count=sum(weight.numel() for weight in network.parameters()),
            training_data=info.training_data,
            notes=info.notes | ({"label": info.label} if info.label else {}),
        )

    def interpolate(
        self,
        frame0: np.ndarray,
        frame1: np.ndarray,
        events: Events,
        t0_us: int,
        t1_us: int,
        targets_us: Sequence[int],
    ) -> list[np.ndarray]:
        taus = positions(t0_us, t1_us, targets_us)
        window = self._window(frame0, frame1, events, t0_us, t1_us)
        inner = self._predict(
            window, [t_us for t_us, tau in zip(targets_us, taus, strict=True) if 0 < tau < 1]
        )

        def frame_at(tau: float) -> np.ndarray:
            if not 0 < tau < 1:
                return (frame1 if tau else frame0).copy()
            frame = as_frame(next(inner).frame, frame0.shape)
            return window.drift.convert(frame, 0.5, tau) if window.drift else frame

        return [frame_at(tau) for tau in taus]

    def _window(
        self, frame0: np.ndarray, frame1: np.ndarray, events: Events, t0_us: int, t1_us: int
    ) -> Window:
        check_frame(frame0)
        if frame0.shape != frame1.shape or not frame0.dtype == frame1.dtype == np.uint8:
            raise EvfiError(
                f"Keyframes must be uint8 and of one shape, not {frame0.dtype} {frame0.shape} "
                f"and {frame1.dtype} {frame1.shape}."
            )
        window = Window.padded(frame0, frame1, events, t0_us, t1_us)
        return window.exposure_matched() if self.network.config.match_exposure else window

    def _predict(self, window: Window, targets_us: Sequence[int]) -> Iterator[Prediction]:
        encoded = self._encode(window)
        for t_us in targets_us:
            yield self.network.predict(encoded, self._prepare(self.network.target_arrays, window, int(t_us)))

    def _encode(self, window: Window) -> Any:
        return self.network.encode_window(self._prepare(self.network.window_arrays, window))

    def _prepare(self, make: Callable[..., Arrays], *arguments: Any) -> Tensors:
        """A batch of one on the device."""
        started = time.perf_counter()
        arrays = make(*arguments)
        self.event_seconds += time.perf_counter() - started
        return {name: torch.from_numpy(array)[None].to(self.device) for name, array in arrays.items()}


def as_frame(image: Tensor, shape: Sequence[int]) -> np.ndarray:
    """From (1, C, H, W) in 0..1, padded, to uint8 of `shape`."""
    image = image[0, :, : shape[0], : shape[1]]
    # Casting would turn NaN into a plausible pixel, and so into a plausible score.
    if not image.sum().isfinite():
        raise EvfiError("The network's output is not finite.")
    image = image.expand(3, -1, -1) if tuple(shape[2:]) == (3,) else image.mean(0, keepdim=True)
    pixels = (image.clamp(0, 1) * 255).round().byte()
    return pixels.permute(1, 2, 0).contiguous().cpu().numpy().reshape(shape)

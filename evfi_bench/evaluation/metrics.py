"""PSNR and SSIM: the default scoring, and the variants that papers use under names of their own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from evfi_bench.errors import EvfiError, unknown_name
from evfi_bench.evaluation.ssim import BOX, GAUSSIAN, blur_3d, blur_inside, blur_zero_padded, mean_similarity

DEFAULT_VARIANT = "default"
# A perfect frame scores this, and no frame scores more, so that means stay finite.
MAX_PSNR = 100.0


@dataclass(frozen=True)
class Variant:
    description: str
    # Takes the prediction and the truth as uint8 (H, W, C).
    score: Callable[[np.ndarray, np.ndarray], float]


def psnr(a: np.ndarray, b: np.ndarray, variant: str = DEFAULT_VARIANT, device: str = "cpu") -> float:
    """The PSNR in dB of prediction `a` against truth `b`, at most `MAX_PSNR`.

    Frames are uint8, or floating point in 0..1, which is clamped and rounded to 8 bits first.
    Only the default variant uses `device`.
    """
    a, b = _frame_pair(a, b)
    if device != "cpu" and variant == DEFAULT_VARIANT:
        from evfi_bench.evaluation.ssim_tensor import tensor_squared_error

        return _decibels(tensor_squared_error(a, b, device) / a.size, 255)
    return _look_up("PSNR", variant, PSNR_VARIANTS).score(a, b)


def ssim(a: np.ndarray, b: np.ndarray, variant: str = DEFAULT_VARIANT, device: str = "cpu") -> float:
    """The SSIM of prediction `a` against truth `b`. Arguments are as for `psnr`."""
    a, b = _frame_pair(a, b)
    if min(a.shape[:2]) < len(GAUSSIAN):
        raise EvfiError(f"SSIM needs frames of at least 11x11 pixels, but these have size {a.shape[:2]}.")
    if device != "cpu" and variant == DEFAULT_VARIANT:
        from evfi_bench.evaluation.ssim_tensor import tensor_ssim

        return tensor_ssim(a, b, device)
    return _look_up("SSIM", variant, SSIM_VARIANTS).score(a, b)


def to_uint8(frame: np.ndarray) -> np.ndarray:
    """A frame as it would be saved, uint8 (H, W, C). Floating point in 0..1 is clamped and rounded."""
    frame = np.asarray(frame)
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)) or not frame.size:
        raise EvfiError(f"A frame must have shape (H, W), (H, W, 1) or (H, W, 3), not {frame.shape}.")
    if frame.dtype.kind == "f":
        if not np.isfinite(frame).all():
            raise EvfiError("The frame holds NaN or infinity and cannot be scored.")
        # Overshoot is clamped, but clamping a frame in 0..255 would quietly score a white image.
        if (frame > 2).mean() > 0.25:
            raise EvfiError(f"A floating-point frame must be in 0..1, but this reaches {frame.max():g}.")
        frame = np.rint(frame.clip(0, 1).astype(np.float64) * 255).astype(np.uint8)
    if frame.dtype != np.uint8:
        raise EvfiError(f"A frame must be uint8, or floating point in 0..1, not {frame.dtype}.")
    return np.ascontiguousarray(np.atleast_3d(frame))


def _frame_pair(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b = to_uint8(a), to_uint8(b)
    if a.shape != b.shape:
        raise EvfiError(f"The prediction has shape {a.shape}, but the true frame has {b.shape}.")
    return a, b


def _look_up(metric: str, name: str, variants: Mapping[str, Variant]) -> Variant:
    if name not in variants:
        raise unknown_name(f"{metric} variant", name, variants)
    return variants[name]


def _decibels(mean_squared_error: float, peak: float) -> float:
    return min(10 * math.log10(peak**2 / mean_squared_error), MAX_PSNR) if mean_squared_error else MAX_PSNR


def _psnr(a: np.ndarray, b: np.ndarray, peak: float = 255) -> float:
    return _decibels(cv2.norm(a, b, cv2.NORM_L2SQR) / a.size, peak)


def _default_ssim(a: np.ndarray, b: np.ndarray) -> float:
    # Imported here so that listing the variants does not load numba.
    from evfi_bench.evaluation.ssim_kernel import fast_ssim

    return fast_ssim(a, b)


def _ssim(
    a: np.ndarray,
    b: np.ndarray,
    blur: Callable[[np.ndarray], np.ndarray] = blur_inside,
    value_range: float = 255,
    variance_scale: float = 1,
    clamp_contrast: bool = False,
) -> float:
    return mean_similarity(
        a.astype(float), b.astype(float), blur, value_range, variance_scale, clamp_contrast
    )


def _value_range(truth: np.ndarray) -> int:
    if truth.min() == truth.max():
        raise EvfiError(
            "The true frame has one value throughout, so a score scaled by its range is undefined."
        )
    return int(truth.max()) - int(truth.min())


def _luma(frame: np.ndarray) -> np.ndarray:
    """Studio-range Y as MATLAB's rgb2ycbcr gives it, unrounded. A grey frame stays as it is."""
    return frame if frame.shape[2] == 1 else 16 + frame @ np.array([[65.481], [128.553], [24.966]]) / 255


def _xl_crop(frame: np.ndarray) -> np.ndarray:
    if min(frame.shape[:2]) < 64:
        raise EvfiError(f"TimeLens-XL's crop needs at least 64x64 pixels, not a size of {frame.shape[:2]}.")
    height, width = (32 * (side // 32 - 1) for side in frame.shape[:2])
    top, left = (frame.shape[0] - height) // 2, (frame.shape[1] - width) // 2
    return frame[top : top + height, left : left + width]


PSNR_VARIANTS: Mapping[str, Variant] = {
    DEFAULT_VARIANT: Variant("peak 255, one error over all channels", _psnr),
    "timelens": Variant("peak is the true frame's range", lambda a, b: _psnr(a, b, _value_range(b))),
    "timelens-xl": Variant("on TimeLens-XL's centre crop", lambda a, b: _psnr(_xl_crop(a), _xl_crop(b))),
    "luma": Variant("on the Y channel", lambda a, b: _psnr(_luma(a), _luma(b))),
}

SSIM_VARIANTS: Mapping[str, Variant] = {
    DEFAULT_VARIANT: Variant("Wang et al.: Gaussian window, range 255, border left out", _default_ssim),
    "timelens": Variant(
        "sample covariance, range of the true frame",
        lambda a, b: _ssim(a, b, value_range=_value_range(b), variance_scale=121 / 120),
    ),
    "cbmnet": Variant("zero padding, border included", partial(_ssim, blur=blur_zero_padded)),
    "pyiqa": Variant("negative contrast terms set to 0", partial(_ssim, clamp_contrast=True)),
    "timelens-xl": Variant(
        "pyiqa's, on TimeLens-XL's centre crop",
        lambda a, b: _ssim(_xl_crop(a), _xl_crop(b), clamp_contrast=True),
    ),
    "matlab-3d": Variant("one window across rows, columns and channels", partial(_ssim, blur=blur_3d)),
    "box": Variant(
        "scikit-image's defaults: 7x7 box, sample covariance",
        partial(_ssim, blur=partial(blur_inside, taps=BOX), variance_scale=49 / 48),
    ),
    "luma": Variant("on the Y channel", lambda a, b: _ssim(_luma(a), _luma(b))),
}

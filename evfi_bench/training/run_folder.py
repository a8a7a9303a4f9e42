"""A training's folder: its checkpoint, its weights and its curves."""

from pathlib import Path
from typing import Any

import torch

from evfi_bench.errors import EvfiError
from evfi_bench.files import atomic_path

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights = path / "weights.safetensors"
        self.checkpoint = path / "checkpoint.pt"
        self.lock = path / ".lock"

    def load(self, identity: dict[str, Any], resume: bool) -> dict[str, Any] | None:
        """The saved state, if any. `identity` is all that must be unchanged for resuming to be exact."""
        if not self.checkpoint.exists():
            if self.weights.exists():
                raise EvfiError(
                    f"{self.weights} exists, with no checkpoint to resume from. Choose another --out."
                )
            return None
        if not resume:
            raise EvfiError(
                f"{self.path} already holds a training. Pass --resume to go on, or choose another --out."
            )
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except Exception as error:
            raise EvfiError(
                f"{self.checkpoint} is damaged ({type(error).__name__}). Choose another --out."
            ) from error
        if state["format_version"] > FORMAT_VERSION:
            raise EvfiError(f"{self.checkpoint} was written by a newer release. Upgrade evfi-bench.")
        if changed := [key for key, value in state["identity"].items() if identity.get(key) != value]:
            raise EvfiError(
                f"{self.path} was started with another {', '.join(changed)}. Choose another --out."
            )
        return state

    def save(self, identity: dict[str, Any], state: dict[str, Any]) -> None:
        with atomic_path(self.checkpoint) as partial, partial.open("wb") as file:
            torch.save({"format_version": FORMAT_VERSION, "identity": identity, **state}, file)

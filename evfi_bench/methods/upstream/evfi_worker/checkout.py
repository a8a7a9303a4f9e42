"""Importing a checkout unchanged, and loading its weights."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Mapping

import torch
from torch import Tensor, nn


class Refused(Exception):
    """The checkout or the weights are not what the adapter needs. The user sees only this message."""


@dataclass
class Checkout:
    """What an adapter is built from. `root` is already first on `sys.path`."""

    root: Path
    weights: dict[str, Tensor]
    weights_file: str
    device: torch.device
    options: dict[str, Any]
    # Set by `load`.
    label: str = ""
    weight_count: int = 0
    # Stored with every record: whatever a reader should know about how the method was run.
    notes: dict[str, str] = field(default_factory=dict)

    def load(self, variants: Mapping[str, Callable[[], nn.Module]]) -> Any:
        """The first network that the weights fit exactly, ready to run. Its key is the label in tables."""
        misfits = {}
        for label, build in variants.items():
            network = build()
            misfits[label] = _misfits(network.state_dict(), self.weights)
            if not misfits[label]:
                network.load_state_dict(self.weights)
                self.label = label
                self.weight_count = sum(weight.numel() for weight in network.parameters())
                return network.to(self.device).eval()
        nearest = min(misfits, key=lambda label: len(misfits[label]))
        raise Refused(
            f"{self.weights_file} does not fit {' or '.join(variants)}: {len(misfits[nearest])} tensors "
            f"differ from {nearest}'s, the first being {misfits[nearest][0]}"
        )

    def shape_of(self, key: str) -> tuple[int, ...]:
        if key not in self.weights:
            raise Refused(f"{self.weights_file} does not fit: {key} is missing")
        return tuple(self.weights[key].shape)

    def packages(self, *names: str) -> None:
        """Make these folders of the checkout importable without running their `__init__.py`.

        It also keeps an installed package of the same name, such as `utils`, from being picked instead.
        """
        for name in names:
            provide(name).__path__ = [str(self.root.joinpath(*name.split(".")))]


def provide(name: str, **attributes: Any) -> ModuleType:
    """Register a module that has these attributes. Any other is a placeholder that must never be called."""
    module = _Provided(name)
    module.__spec__ = ModuleSpec(name, None)
    vars(module).update(attributes, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules.get(parent) or provide(parent), child, module)
    sys.modules[name] = module
    return module


def placeholders(*names: str) -> None:
    """Satisfy imports of modules that inference does not use."""
    for name in names:
        provide(name)


class _Provided(ModuleType):
    def __getattr__(self, name: str) -> Any:
        # Within a real folder, `from package import module` must go on to look for the file.
        if name.startswith("__") or self.__path__:
            raise AttributeError(name)

        def refuse(*_: Any, **__: Any) -> None:
            raise RuntimeError(f"{self.__name__}.{name} is a placeholder, but the checkout called it")

        return type(name, (), {"__init__": refuse})


def _misfits(wanted: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> list[str]:
    # Checkpoints from early PyTorch lack this counter, which only training reads.
    missing = [key for key in wanted if key not in given and not key.endswith("num_batches_tracked")]
    return [
        *(f"{key}, which is missing" for key in missing),
        *(f"{key}, which the network lacks" for key in given if key not in wanted),
        *(
            f"{key}, of shape {tuple(given[key].shape)} instead of {tuple(wanted[key].shape)}"
            for key in wanted
            if key in given and given[key].shape != wanted[key].shape
        ),
    ]

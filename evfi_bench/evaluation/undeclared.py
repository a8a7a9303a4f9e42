"""Finds the weights and settings that a user's method loads by itself, so that changing them is noticed."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from evfi_bench.methods.contract import Provenance

_NOT_THE_METHOD_S = (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/etc")
_opened: ContextVar[list[Path] | None] = ContextVar("opened", default=None)


@contextmanager
def files_read() -> Iterator[list[Path]]:
    """The list is filled, as the block ends, with the data files that Python opened in it for reading."""
    _watch_opening()
    opened: list[Path] = []
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)
    opened[:] = [
        path
        for path in set(opened)
        if path.suffix not in (".py", ".pyc")
        and not any(map(path.is_relative_to, _NOT_THE_METHOD_S))
        and path.is_file()
    ]


def held_weights(method: Any) -> Provenance:
    """The hash and size of the torch networks that the method is or holds, however they were loaded."""
    torch = sys.modules.get("torch")
    candidates = [method, *getattr(method, "__dict__", {}).values()]
    networks = [item for item in candidates if torch and isinstance(item, torch.nn.Module)]
    if torch is None or not networks:
        return Provenance()
    content = hashlib.sha256()
    for network in networks:
        for tensor in (*network.parameters(), *network.buffers()):
            content.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    count = sum(weight.numel() for network in networks for weight in network.parameters())
    return Provenance(content.hexdigest(), count)


@cache
def _watch_opening() -> None:
    """Once, since an audit hook cannot be removed."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.append(Path(os.fsdecode(path)).absolute())

    sys.addaudithook(note)

"""The errors that a user can cause and mend."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class EvfiError(ValueError):
    """Bad input. The message names the file or value, the cause and, where there is one, the fix."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> EvfiError:
    """The error for a misspelt method, recipe, dataset or the like."""
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return EvfiError(f"Unknown {kind} {name!r}. {hint}Known: {', '.join(choices) or 'none'}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise EvfiError(
            f"This needs {module}, which did not import ({error}). "
            f"Install it from a checkout of evfi-bench with: pip install '.[{extra}]'"
        ) from error

"""Where bundled files live, and how files are written, hashed and parsed."""

import hashlib
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from evfi_bench.errors import EvfiError

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")

_PACKAGE = Path(__file__).parent


def bundled(name: str) -> Path:
    """`recipes`, `baselines` or `results/published.csv`, from the wheel or else from the checkout."""
    in_wheel = _PACKAGE / "_bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / name


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise EvfiError(f"{path}: not valid UTF-8 TOML: {error}") from error


def validate(schema: type[Schema], values: Any, origin: object) -> Schema:
    """Check `values` against `schema`; a mismatch becomes one line that names `origin` and each bad key."""
    from pydantic import ValidationError

    try:
        return schema.model_validate(values)
    except ValidationError as error:
        causes = "; ".join(
            f"{'.'.join(map(str, item['loc']))}: "
            f"{'unknown key' if item['type'] == 'extra_forbidden' else item['msg']}".removeprefix(": ")
            for item in error.errors()
        )
        raise EvfiError(f"{origin}: {causes}") from error

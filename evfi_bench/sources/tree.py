"""Source files, whether they lie on disk or inside a zip archive. Nothing here writes or unpacks."""

import hashlib
import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import IO

from evfi_bench.errors import EvfiError
from evfi_bench.files import natural_key
from evfi_bench.store.manifest import LOCK_FILE

# For files that are read whole: a frame, or one interval's events.
MAX_FILE_BYTES = 2**30


class _Archive:
    def __init__(self, path: Path, _stamp: tuple[int, ...]) -> None:
        self.zip = zipfile.ZipFile(path)
        self.folders: dict[str, set[str]] = defaultdict(set, {"": set()})
        for member in self.zip.namelist():
            while member:
                member, _, name = member.rpartition("/")
                is_known = member in self.folders
                self.folders[member].add(name)
                if is_known:
                    break


_open_archive = lru_cache(maxsize=4)(_Archive)


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("", "__MACOSX", "Thumbs.db", "@eaDir")


@contextmanager
def reading(origin: object, expected: str) -> Iterator[None]:
    """Turn whatever a third-party decoder raises into one line about the file."""
    try:
        yield
    except EvfiError:
        raise
    except BaseException as error:
        # A panic in a decoder written in Rust is not an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = " ".join(str(error).split()) or type(error).__name__
        raise EvfiError(f"{origin}: expected {expected}, but it did not read: {cause}") from error


@contextmanager
def about(origin: object) -> Iterator[None]:
    """Put the file's name in front of an error that lacks it."""
    try:
        yield
    except EvfiError as error:
        if str(origin) in str(error):
            raise
        raise EvfiError(f"{origin}: {error}") from error


@dataclass(frozen=True)
class Entry:
    """A file or folder. A zip archive on disk counts as a folder."""

    path: Path
    # Its place inside the archive at `path`: "" for the archive's root, None for no archive.
    member: str | None = None
    # If given, only the children whose lower-case names match one of these patterns are seen.
    only: tuple[str, ...] = ()

    @staticmethod
    def at(path: Path) -> "Entry":
        return Entry(path, "" if path.suffix.lower() == ".zip" and path.is_file() else None)

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    def __truediv__(self, name: str) -> "Entry":
        if self.member is None:
            return Entry.at(self.path / name)
        return Entry(self.path, f"{self.member}/{name}".lstrip("/"))

    @property
    def name(self) -> str:
        """An archive goes by the name that it would be unpacked to."""
        if self.member is None:
            return self.path.name
        return self.member.rpartition("/")[2] or self.path.stem

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def parent(self) -> "Entry":
        return Entry(self.path, self.member.rpartition("/")[0]) if self.member else Entry(self.path.parent)

    def is_dir(self) -> bool:
        return self.path.is_dir() if self.member is None else self.member in self._archive().folders

    def is_file(self) -> bool:
        return self.path.is_file() if self.member is None else self.member in self._archive().zip.NameToInfo

    def children(self, suffixes: Collection[str] | None = None) -> list["Entry"]:
        """In natural order, without hidden and stray files."""
        if not self.is_dir():
            return []
        with reading(self, "a folder"):
            names = os.listdir(self.path) if self.member is None else self._archive().folders[self.member]  # noqa: PTH208
        found = [
            self / name
            for name in sorted(names, key=lambda name: (natural_key(name), name))
            if not _is_stray(name)
            and (suffixes is None or name.lower().endswith(tuple(suffixes)))
            and (not self.only or any(fnmatch(name.lower(), pattern) for pattern in self.only))
        ]
        # An archive that lies beside its unpacked copy would bring everything twice.
        return [child for child in found if child.member != "" or child.name not in names]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if not self.is_file():
            raise EvfiError(f"{self}: expected a file, found none")
        try:
            with (
                self.path.open("rb") if self.member is None else self._archive().zip.open(self.member) as file
            ):
                yield file
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise EvfiError(f"{self}: did not read: {error}") from error

    def read_bytes(self) -> bytes:
        with self.open() as file:
            if (size := self.stamp()[0]) > MAX_FILE_BYTES:
                raise EvfiError(f"{self}: expected at most {MAX_FILE_BYTES} bytes, found {size}")
            return file.read()

    def on_disk(self) -> Path:
        """For decoders that need a real file."""
        if self.member is not None:
            raise EvfiError(f"{self}: this kind of file cannot be read inside an archive. Unpack it first.")
        if not self.is_file():
            raise EvfiError(f"{self}: expected a file, found none")
        return self.path

    def stamp(self) -> tuple[int, ...]:
        """Its size, then numbers that change when its content does; empty if it is missing."""
        if self.member:
            info = self._archive().zip.NameToInfo.get(self.member)
            return (info.file_size, info.CRC) if info else ()
        return _disk_stamp(self.path)

    def _archive(self) -> _Archive:
        # A forked process must not share the file position.
        try:
            return _open_archive(self.path, (*_disk_stamp(self.path), os.getpid()))
        except (OSError, zipfile.BadZipFile) as error:
            raise EvfiError(f"{self.path}: expected a whole zip archive: {error}") from error


def _disk_stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature(files: Iterable[Entry]) -> str:
    return hashlib.sha256(repr([(file.name, file.stamp()) for file in files]).encode()).hexdigest()[:32]


def folder_signature(*folders: Entry) -> str:
    return signature(file for folder in folders for file in folder.children())


def walk(root: Entry, accept: Callable[[Entry], object], inside: bool = False) -> Iterator[Entry]:
    """The folders at or under `root` that `accept` takes. It looks into those only if `inside` is set."""
    pending, seen = [root], set()
    while pending:
        folder = pending.pop()
        # Built datasets are not sources, and links can lead in circles.
        if not folder.is_dir() or (folder / LOCK_FILE).is_file():
            continue
        if (place := (folder.path.resolve(), folder.member)) in seen:
            continue
        seen.add(place)
        if is_accepted := accept(folder):
            yield folder
        if inside or not is_accepted:
            pending += reversed(folder.children())


def folders_with(root: Entry, *names: str) -> list[Entry]:
    """The folders at or under `root` that have a child with any of these names."""
    return list(
        walk(root, lambda folder: any((folder / n).is_dir() or (folder / n).is_file() for n in names))
    )


def relative_name(entry: Entry, root: Entry) -> str:
    """A sequence's name: its path under `root`, or its own name if it is the root."""
    parts = []
    while (entry.path, entry.member) != (root.path, root.member):
        parts.append(entry.name)
        entry = entry.parent
    return "/".join(reversed(parts)) or root.name

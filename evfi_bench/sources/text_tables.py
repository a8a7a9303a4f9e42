"""Timestamp and list files, as people save them."""

import re
from decimal import Decimal, InvalidOperation
from itertools import dropwhile, pairwise
from typing import Literal, NamedTuple

from evfi_bench.errors import EvfiError
from evfi_bench.sources.tree import Entry

TimeUnit = Literal["s", "ms", "us", "ns"]
MICROSECONDS: dict[TimeUnit, Decimal] = {
    "s": Decimal(10**6),
    "ms": Decimal(10**3),
    "us": Decimal(1),
    "ns": Decimal("0.001"),
}

_FIELD = re.compile(r'"([^"]*)"|([^\s,;|]+)')
_LARGEST_NUMBER = 10**20


class Row(NamedTuple):
    file: Entry
    line: int
    fields: list[str]

    def error(self, expected: str) -> EvfiError:
        found = " ".join(self.fields)[:80]
        return EvfiError(f"{self.file}, line {self.line}: expected {expected}, found {found!r}")

    def numbers(self, count: int, expected: str) -> list[Decimal]:
        values = [value for field in self.fields if (value := as_number(field)) is not None]
        if not len(values) == len(self.fields) == count:
            raise self.error(expected)
        return values


def as_number(field: str) -> Decimal | None:
    try:
        value = Decimal(field)
    except InvalidOperation:
        return None
    return value if value.is_finite() and value.copy_abs() < _LARGEST_NUMBER else None


def split_fields(line: str) -> list[str]:
    """Fields parted by spaces, commas, semicolons or bars, without quotes or a # or % comment."""
    line = re.split(r"#|^\s*%", line)[0]
    fields = ((quoted or bare).strip() for quoted, bare in _FIELD.findall(line))
    return [field for field in fields if field]


def is_heading(fields: list[str]) -> bool:
    """Whether a line above the data is a title or header: its first field is neither number nor path."""
    return not fields or not re.search(r"(?i)^[-+.]?(\d|nan$|inf$)|\d.*[/\\.]|[/\\.].*\d", fields[0])


def read_rows(file: Entry) -> list[Row]:
    """The rows of data: no blank lines, comments or header."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise EvfiError(f"{file}: expected UTF-8 text ({error}). Save it as UTF-8.") from error
    rows = (Row(file, number, split_fields(line)) for number, line in enumerate(text.splitlines(), 1))
    data = [row for row in dropwhile(lambda row: is_heading(row.fields), rows) if row.fields]
    if not data:
        raise EvfiError(f"{file}: expected rows of data, found none")
    return data


def read_times(file: Entry) -> list[Decimal]:
    """Rising times in the file's own unit: one a line, perhaps with a counter or a file name, or one row."""
    rows = read_rows(file)
    if len(rows) == 1:
        rows = [rows[0]._replace(fields=[field]) for field in rows[0].fields]
    elif _starts_with_counter(rows):
        rows = [row._replace(fields=row.fields[1:]) for row in rows]
    times = []
    for row in rows:
        fields = [field for field in row.fields if not re.search(r"\.[A-Za-z]{3,4}$", field)]
        times += row._replace(fields=fields or row.fields).numbers(1, "one time, with a point for decimals")
    for row, (before, time) in zip(rows[1:], pairwise(times), strict=True):
        if time <= before:
            raise row.error(f"a time after {before}")
    return times


def _starts_with_counter(rows: list[Row]) -> bool:
    if not all(len(row.fields) > 1 and row.fields[0].isdecimal() for row in rows):
        return False
    first = int(rows[0].fields[0])
    return all(
        int(row.fields[0]) == first + index and any(as_number(field) is not None for field in row.fields[1:])
        for index, row in enumerate(rows)
    )


def to_microseconds(times: list[Decimal], unit: TimeUnit, origin: object) -> list[int]:
    t_us = [round(time * MICROSECONDS[unit]) for time in times]
    if any(abs(t) >= 2**62 for t in t_us) or any(b <= a for a, b in pairwise(t_us)):
        raise EvfiError(
            f"{origin}: expected times in {unit} that are at least 1 µs apart, "
            f"found {times[0]} to {times[-1]}. Is the unit right?"
        )
    return t_us

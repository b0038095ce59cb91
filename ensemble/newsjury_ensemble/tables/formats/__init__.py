"""File formats. Each is detected by content, since uploads and downloads often lose their file names."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

import pandas as pd

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.arrow import combine_chunks, release_memory
from newsjury_ensemble.tables.base import RawTable, ReadContext, concatenate_parts
from newsjury_ensemble.tables.formats import compression
from newsjury_ensemble.tables.formats.delimited import read_delimited, read_phrasebank
from newsjury_ensemble.tables.formats.feeds import read_feed
from newsjury_ensemble.tables.formats.frames import read_frame
from newsjury_ensemble.tables.formats.parquet import read_parquet
from newsjury_ensemble.tables.formats.records import read_json
from newsjury_ensemble.tables.formats.workbooks import is_workbook, read_workbook

Source = str | os.PathLike[str] | IO[bytes] | pd.DataFrame
Reader = Callable[[ReadContext, bytes], RawTable]


def _read_zip(context: ReadContext, data: bytes) -> RawTable:
    if is_workbook(context, data):
        return read_workbook(context, data)
    members = compression.extract_zip(context, data)
    matching_names = [name for name in members if PurePosixPath(name).name.lower().split(".")[0] == context.kind]
    parts = {}
    for name in matching_names or list(members):
        member_context = replace(context, name=f"{context.name}/{name}")
        is_zip = members[name].startswith(b"PK") and not is_workbook(member_context, members[name])
        if is_zip or members[name].startswith(compression.GZIP_MAGIC):
            raise member_context.create_error("archives inside archives are not read. Unpack it first.")
        parts[name] = _combine_chunks(_read_bytes(member_context, members.pop(name)))
        context.unit = member_context.unit
    return concatenate_parts(context, parts)


# The first pattern that matches the start of a file wins.
_BINARY_READERS: list[tuple[bytes, Reader]] = [
    (rb"PK\x03\x04", _read_zip),
    (rb"\xd0\xcf\x11\xe0", read_workbook),
    (rb"PAR1\x15", read_parquet),
]
_TEXT_READERS: list[tuple[bytes, Reader]] = [
    (rb'\s*((//|#|```).*\s+)?(\{\s*["}]|\[\s*[\[{\]])', read_json),
    (rb"(?i)\s*<(\?xml|!|rss\b|feed\b|rdf:|html\b)", read_feed),
    (rb"\s*([^\r\n]+@ ?[\w -]{1,30}(\s*[\r\n]\s*|$)){1,3}", read_phrasebank),
]


def load_table(context: ReadContext, source: Source) -> RawTable:
    """Read `source`, a path, binary file or frame in any supported format, without validating its rows."""
    if isinstance(source, pd.DataFrame):
        return read_frame(context, source)
    try:
        if isinstance(source, str | os.PathLike):
            with Path(source).expanduser().open("rb") as file:
                data = compression.read_contents(context, file)
        else:
            data = compression.read_contents(context, source)
    except OSError as error:
        raise context.create_error(f"cannot read the file: {error.strerror or error}.") from None
    table = _read_bytes(context, data)
    del data
    return _combine_chunks(table)


def _combine_chunks(table: RawTable) -> RawTable:
    """Make each column contiguous. This copies it, so call it after the file's bytes are freed."""
    for heading in table.columns:
        table.columns[heading] = combine_chunks(table.columns[heading])
        release_memory()
    return table


def _read_bytes(context: ReadContext, data: bytes) -> RawTable:
    if not (reader := _find_reader(_BINARY_READERS, data)):
        data = compression.to_utf8(context, data)
    if not re.search(rb"\S", data):
        raise context.create_error("the file is empty.")
    table = (reader or _find_reader(_TEXT_READERS, data) or read_delimited)(context, data)
    if len(table.header) > limits.MAX_COLUMNS:
        raise context.create_error(f"there are more columns than the limit of {limits.MAX_COLUMNS:,}.")
    return table


def _find_reader(readers: list[tuple[bytes, Reader]], data: bytes) -> Reader | None:
    return next((reader for pattern, reader in readers if re.match(pattern, data[:4096])), None)

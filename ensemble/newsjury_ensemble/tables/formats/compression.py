"""Read plain, gzip and zip files within the size limits, and convert text to UTF-8."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.arrow import TEXT, Cells
from newsjury_ensemble.tables.base import ReadContext

GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 4 * 1024**2
_HIDDEN_PATH = re.compile(r"(^|/)(\.|__MACOSX)")


def check_size(context: ReadContext, size: int, limit: int, description: str) -> None:
    """Raise if `size` exceeds `limit` bytes. `description` is the subject of the message."""
    if size > limit:
        raise context.create_error(f"{description} is larger than the limit of {limit // 1024**2:,} MB. Split it.")


def read_contents(context: ReadContext, file: IO[bytes]) -> bytes:
    """Return the bytes of `file`, decompressed if gzipped. A seekable file keeps its position."""
    start = file.tell() if file.seekable() else None
    if start is not None:
        check_size(context, file.seek(0, io.SEEK_END) - start, limits.MAX_FILE_BYTES, "the file")
        file.seek(start)
    data = _read_limited(context, file, limits.MAX_FILE_BYTES, "the file")
    if start is not None:
        file.seek(start)
    if not data.startswith(GZIP_MAGIC):
        return data
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data))
        return _read_limited(context, unpacked, limits.MAX_UNPACKED_BYTES, "the unpacked file")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise context.create_error("the gzip file is damaged or cut short. Download or pack it again.") from None


def _read_limited(context: ReadContext, file: IO[bytes] | gzip.GzipFile, limit: int, description: str) -> bytes:
    buffer = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        buffer.write(chunk.encode() if isinstance(chunk, str) else chunk)
        check_size(context, buffer.tell(), limit, description)
    return buffer.getvalue()


@contextmanager
def open_zip(context: ReadContext, data: bytes) -> Iterator[zipfile.ZipFile]:
    """Open `data` as a zip archive. Raises `InputError` if it is damaged or too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile stops each member at its stated size.
            size = sum(member.file_size for member in archive.infolist())
            check_size(context, size, limits.MAX_UNPACKED_BYTES, "the unpacked file")
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, EOFError, zlib.error, RuntimeError, OSError, ValueError):
        raise context.create_error("the file is damaged, cut short or locked with a password. Save it again.") from None


def extract_zip(context: ReadContext, data: bytes) -> dict[str, bytes]:
    """Return the members of the zip archive `data` by name, without hidden and macOS metadata files."""
    with open_zip(context, data) as archive:
        if {"mimetype", "xl/workbook.bin"} & set(archive.namelist()):
            raise context.create_error("this kind of workbook is not read. Save it as .xlsx or CSV.")
        members = [item for item in archive.infolist() if item.file_size and not _HIDDEN_PATH.search(item.filename)]
        if not 0 < len(members) <= limits.MAX_ARCHIVE_MEMBERS:
            cause = f"the archive must hold 1 to {limits.MAX_ARCHIVE_MEMBERS:,} files, not {len(members):,}."
            raise context.create_error(cause)
        return {member.filename: archive.read(member) for member in members}


def wrap_as_array(data: bytes | pa.Buffer, data_type: pa.DataType) -> Cells:
    """Return `data` as an Arrow array with one value of `data_type`, without a copy."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(data_type, 1, [None, offsets, pa.py_buffer(data)])


def to_utf8(context: ReadContext, data: bytes) -> bytes:
    """Return `data`, which is UTF-8, UTF-16 or Windows-1252 text, as UTF-8 without a byte order mark."""
    try:
        # Checked in place: decoding would hold a large file three times over.
        wrap_as_array(data, TEXT).validate(full=True)
    except pa.ArrowInvalid:
        from charset_normalizer import from_bytes

        match = from_bytes(data, cp_isolation=["utf_16", "cp1252"], threshold=10, preemptive_behaviour=False).best()
        data = str(match).encode() if match else b"\0"
        if match and match.encoding == "cp1252":
            context.add_note("The file was read as Windows-1252. If letters look wrong, save it as UTF-8.")
    if data[:200].count(0) * 10 > len(data[:200]):
        raise context.create_error("this is not a supported format. Save it as CSV in UTF-8, xlsx, JSON or Parquet.")
    return data.removeprefix(codecs.BOM_UTF8)

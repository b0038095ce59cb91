"""Files in the database, so that machines that share PostgreSQL need share nothing else."""

import io
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import IO, Any

from django.core.files import File
from django.core.files.storage import Storage
from django.db import IntegrityError, connection, transaction

from newsjury.operation.models import Chunk, StoredFile

CHUNK_SIZE = 2**20


class _ChunkReader(io.RawIOBase):
    """Fetches a chunk at a time, so a large file is never all in memory."""

    def __init__(self, file: StoredFile) -> None:
        self._file, self._offset = file, 0
        self._get_chunk = lru_cache(maxsize=1)(self._fetch_chunk)

    def _fetch_chunk(self, chunk_index: int) -> memoryview:
        for data in Chunk.objects.filter(file=self._file, number=chunk_index).values_list("data", flat=True):
            return memoryview(data)
        raise FileNotFoundError(f"{self._file.name} was deleted while it was being read.")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (new_offset := offset + (0, self._offset, self._file.size)[whence]) < 0:
            raise OSError("Cannot seek before the start of a file.")
        self._offset = new_offset
        return new_offset

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._file.size:
            return 0
        chunk_index, start = divmod(self._offset, CHUNK_SIZE)
        data = self._get_chunk(chunk_index)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


class DatabaseStorage(Storage):
    """Writes each file in one transaction, so it is complete or absent. Directories are only prefixes of names."""

    def _get_file(self, name: str) -> StoredFile:
        if file := StoredFile.objects.filter(name=name).first():
            return file
        raise FileNotFoundError(f"There is no stored file {name}.")

    def _open(self, name: str, mode: str = "rb") -> "File[Any]":
        if mode != "rb":
            raise ValueError("Stored files open as rb only. Write with save().")
        stored_file = self._get_file(name)
        file = File(io.BufferedReader(_ChunkReader(stored_file), CHUNK_SIZE), name)
        file.size = stored_file.size
        return file

    def _save(self, name: str, content: IO[Any]) -> str:
        with suppress(AttributeError, io.UnsupportedOperation):
            content.seek(0)
        try:
            with transaction.atomic():
                file = StoredFile.objects.create(name=name)
                for chunk_index, data in enumerate(_iter_chunks(content)):
                    _insert_chunk(file, chunk_index, data)
                    file.size += len(data)
                file.save(update_fields=["size"])
        except IntegrityError:
            if not self.exists(name):
                raise
            return self._save(self.get_available_name(name), content)
        return name

    def delete(self, name: str) -> None:
        StoredFile.objects.filter(name=name).delete()

    def exists(self, name: str) -> bool:
        return StoredFile.objects.filter(name=name).exists()

    def listdir(self, path: str) -> tuple[list[str], list[str]]:
        prefix = f"{path.strip('/')}/".lstrip("/")
        names = StoredFile.objects.filter(name__startswith=prefix).values_list("name", flat=True)
        parts = [name.removeprefix(prefix).partition("/") for name in names]
        directories = {first for first, slash, _ in parts if slash}
        return sorted(directories), sorted(first for first, slash, _ in parts if not slash)

    def size(self, name: str) -> int:
        return self._get_file(name).size

    def get_modified_time(self, name: str) -> datetime:
        return self._get_file(name).saved_at

    get_created_time = get_modified_time


def _insert_chunk(file: StoredFile, chunk_index: int, data: bytes) -> None:
    if connection.vendor != "postgresql":
        Chunk.objects.create(file=file, number=chunk_index, data=data)
        return
    import psycopg

    # Django would encode the bytes as hexadecimal in the statement, which is several times slower.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        statement = "INSERT INTO operation_chunk (file_id, number, data) VALUES (%s, %s, %b)"
        cursor.execute(statement, (file.pk, chunk_index, data))


def _iter_chunks(content: IO[Any]) -> Iterator[bytes]:
    """Yield `content` in chunks of exactly `CHUNK_SIZE` bytes except the last, whatever sizes `read` returns."""
    pending = b""
    while data := content.read(CHUNK_SIZE):
        pending += data.encode() if isinstance(data, str) else data
        while len(pending) >= CHUNK_SIZE:
            yield pending[:CHUNK_SIZE]
            pending = pending[CHUNK_SIZE:]
    if pending:
        yield pending

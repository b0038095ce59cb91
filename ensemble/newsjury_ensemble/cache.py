"""The user's cache directory: downloaded models, and values computed from texts."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Generic, TypeVar

import platformdirs

from newsjury_ensemble.exceptions import InputError

logger = logging.getLogger(__name__)

_STORE_RETENTION_SECONDS = 60 * 86400
_store_directories: list[Path | None] = []
Model = TypeVar("Model")


class ModelUnavailableError(InputError):
    """A pretrained model cannot be loaded. The message is for the user; voters that need the model abstain."""


class CachedLoader(Generic[Model]):
    """Caches `load` by model name. Caches a failure for a minute, since each offline attempt waits for retries."""

    def __init__(self, load: Callable[[str], Model]) -> None:
        self.load, self.models, self.failures = load, dict[str, Model](), dict[str, tuple[float, str]]()

    def __call__(self, name: str) -> Model:
        if name in self.failures and time.monotonic() < self.failures[name][0]:
            raise ModelUnavailableError(self.failures[name][1])
        if name not in self.models:
            try:
                self.models[name] = self.load(name)
            except ModelUnavailableError as error:
                self.failures[name] = time.monotonic() + 60, str(error)
                raise
        return self.models[name]


def get_cache_directory() -> Path:
    """Return the user's cache directory for newsjury."""
    return platformdirs.user_cache_path("newsjury")


def get_default_store_directory() -> Path:
    """Return the default directory of the text stores."""
    return get_cache_directory() / "text-stores"


def get_store_directory() -> Path | None:
    """Return the directory of this process's text stores, or None if caching is off."""
    return _store_directories[-1] if _store_directories else get_default_store_directory()


def set_store_directory(directory: Path | None) -> None:
    """Cache texts in `directory` from now on, in every thread. None turns caching off."""
    _store_directories.append(directory)


@contextmanager
def use_store_directory(directory: Path | None) -> Iterator[None]:
    """Apply `set_store_directory` for the duration of the block."""
    set_store_directory(directory)
    try:
        yield
    finally:
        _store_directories.pop()


def compute_digest(*parts: object) -> str:
    """Return a short hexadecimal hash of the `repr` of `parts`."""
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def get_or_compute(store: str, inputs: Sequence[str], compute: Callable[[list[int]], Iterable[bytes]]) -> list[bytes]:
    """Return one value for each of `inputs`. `compute` gets the indexes of the distinct inputs that `store` lacks.

    The name `store` must change with anything else that the values depend on. A store is one SQLite file, so processes
    can share it. An unreadable or unwritable store counts as a cache miss.
    """
    keys, path = _hash_texts(inputs), _get_store_path(store)
    values = _read_entries(path, keys)
    if missing := {key: index for index, key in enumerate(keys) if key not in values}:
        new_values = dict(zip(missing, compute(list(missing.values())), strict=True))
        values |= new_values
        if path:
            with _tolerate_errors(path), closing(_open_store(path)) as database, database:
                database.executemany("INSERT OR IGNORE INTO entry VALUES (?, ?)", new_values.items())
    return [values[key] for key in keys]


def count_missing(store: str, inputs: Sequence[str]) -> int:
    """Return the number of distinct `inputs` that `store` lacks."""
    keys = set(_hash_texts(inputs))
    return len(keys) - len(_read_entries(_get_store_path(store), keys))


def _hash_texts(texts: Sequence[str]) -> list[bytes]:
    return [blake2b(text.encode(), digest_size=16).digest() for text in texts]


def _get_store_path(store: str) -> Path | None:
    return directory / f"{store}.sqlite3" if (directory := get_store_directory()) else None


def _read_entries(path: Path | None, keys: Iterable[bytes]) -> dict[bytes, bytes]:
    values: dict[bytes, bytes] = {}
    if path:
        with _tolerate_errors(path), closing(_open_store(path)) as database:
            for key in keys:
                values.update(database.execute("SELECT key, value FROM entry WHERE key = ?", (key,)))
    return values


@contextmanager
def _tolerate_errors(path: Path) -> Iterator[None]:
    """Log an error of the store at `path`. Delete a corrupt store, so that the next write recreates it."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        logger.info("Cannot use the cache %s: %s", path, error)
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(OSError):
                path.unlink()


def _open_store(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        _delete_unused_stores(path.parent)
    path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=30)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS entry (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
        # One transaction for all reads avoids a file lock per read.
        database.execute("BEGIN")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _delete_unused_stores(directory: Path) -> None:
    """Delete the expired stores in `directory`, which upgrades and changed settings leave behind."""
    delete_legacy_stores()
    for path in directory.glob("*.sqlite3"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _STORE_RETENTION_SECONDS:
                path.unlink()


def delete_legacy_stores() -> None:
    """Delete the stores of versions before 0.3.0, which held all projects' words and were readable by all users."""
    shutil.rmtree(get_cache_directory() / "texts", ignore_errors=True)

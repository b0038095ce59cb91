"""Directory operations on the default storage, which is on disk or in the database."""

from collections.abc import Iterator
from contextlib import suppress

from django.core.files.storage import default_storage


def list_directory(directory: str) -> tuple[list[str], list[str]]:
    """Return the full names of the subdirectories and files in `directory`. A missing directory is empty."""
    try:
        directories, files = default_storage.listdir(directory)
    except FileNotFoundError:
        return [], []
    prefix = f"{directory}/" if directory else ""
    return [prefix + name for name in directories], [prefix + name for name in files]


def iter_files(directory: str = "") -> Iterator[str]:
    """Yield the name of every file under `directory`, recursively."""
    directories, files = list_directory(directory)
    yield from files
    for subdirectory in directories:
        yield from iter_files(subdirectory)


def delete_directory(directory: str) -> None:
    """Delete `directory` and everything under it."""
    directories, files = list_directory(directory)
    for subdirectory in directories:
        delete_directory(subdirectory)
    for name in files:
        default_storage.delete(name)
    if directory:
        # On disk, this deletes the directory itself, unless a file has just been written to it.
        with suppress(OSError):
            default_storage.delete(directory)

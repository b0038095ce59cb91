"""Atomic replacement of an SQLite database together with its stored files.

A restore builds both beside the current ones, and commits by renaming the staged database. After a crash, the next
connection discards what was not committed and installs what was.
"""

import logging
import shutil
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from newsjury_ensemble.atomic import sync_directory

logger = logging.getLogger(__name__)


def get_journal_paths(database_path: Path) -> list[Path]:
    """Return the paths of the WAL, shared-memory and journal files of `database_path`."""
    return [Path(f"{database_path}-{suffix}") for suffix in ("wal", "shm", "journal")]


class StagedSite:
    """The replacement of the database at `target_path`. Every method requires the site lock."""

    def __init__(self, target_path: Path) -> None:
        self._target_path, self._target_directory = target_path, Path(settings.MEDIA_ROOT)
        self.database_path = Path(f"{target_path}.staged")
        self._committed_path = Path(f"{target_path}.committed")
        # Inside the target, which may be a mount point.
        self.files_directory = self._target_directory / ".restore-staged"
        self._moving_directory = self._target_directory / ".restore-moving"

    def commit_staging(self) -> None:
        """Make the replacement certain. The staged database must be checkpointed and closed."""
        # Some builds of SQLite leave an empty WAL behind.
        for path in get_journal_paths(self.database_path):
            path.unlink(missing_ok=True)
        self.files_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for directory in (self._target_directory, *self.files_directory.glob("**/")):
            sync_directory(directory)
        self.database_path.rename(self._committed_path)
        sync_directory(self._target_path.parent)

    def install_files(self) -> None:
        """Move a committed replacement into position. Safe to repeat after an interruption at any step."""
        if self.files_directory.exists():
            for path in set(self._target_directory.iterdir()) - {self.files_directory}:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            self.files_directory.rename(self._moving_directory)
        if self._moving_directory.exists():
            for path in list(self._moving_directory.iterdir()):
                path.rename(self._target_directory / path.name)
            self._moving_directory.rmdir()
        sync_directory(self._target_directory)
        for path in get_journal_paths(self._target_path):
            path.unlink(missing_ok=True)
        # The old WAL must never be applied to the new database.
        sync_directory(self._target_path.parent)
        self._committed_path.replace(self._target_path)
        sync_directory(self._target_path.parent)

    def discard_files(self) -> None:
        """Delete the staged database and files."""
        shutil.rmtree(self.files_directory, ignore_errors=True)
        for path in (*get_journal_paths(self.database_path), self.database_path):
            path.unlink(missing_ok=True)

    def recover_files(self) -> None:
        """Finish or undo a restore that was interrupted."""
        if not self._committed_path.exists() and not self.database_path.exists():
            return
        # Several holders of the shared site lock may get here together.
        with FileLock(self._target_path.with_suffix(".recovery-lock")):
            if self._committed_path.exists():
                self.install_files()
                logger.warning("A restore was interrupted at its last step, and has now been completed.")
            elif self.database_path.exists():
                self.discard_files()
                logger.warning("A restore was interrupted, so the site is as it was before. Run the restore again.")

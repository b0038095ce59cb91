"""Mutual exclusion of imports. An unfinished `Upload` locks its table, until it is done or its heartbeat stops."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import DatabaseError, IntegrityError, transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from newsjury_annotation.db import DELETE_CHUNK_SIZE, delete_in_chunks, lock_row
from newsjury_annotation.models import Group, Outcome, PriceBlock, Project, Story, Upload, Vote, Voter
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.tables import KINDS

HEARTBEAT_TIMEOUT = timedelta(seconds=30)
"""An import without a heartbeat for this long is considered dead."""
LOCK_TIMEOUT = HEARTBEAT_TIMEOUT + timedelta(seconds=5)
"""How long `lock_imports` waits, which is enough for the lock of a killed process to expire."""
REPLACEMENT_LOCK_KIND = "replacements"
"""The kind of the upload that blocks `lock_imports` until an import's post-commit hooks have run."""


class ImportLockedError(InputError):
    """Another import holds the lock, or has made a conflicting change."""


@dataclass
class ImportLock:
    """The `uploads` that one operation holds as locks. A preview holds none."""

    uploads: list[Upload]
    expiry_message: str = ""

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Open a short transaction that renews the lock. Raise `InputError` if the lock has expired."""
        with transaction.atomic():
            upload_ids = [upload.pk for upload in self.uploads if not upload.done]
            held_uploads = Upload.objects.filter(pk__in=upload_ids, abandoned=False)
            if held_uploads.update(touched_at=(now := timezone.now())) < len(upload_ids):
                raise InputError(self.expiry_message)
            self.uploads[0].touched_at = now
            yield

    def send_heartbeat(self) -> None:
        """Renew the lock if that is due. Call this during long work that writes nothing."""
        if self.uploads and timezone.now() - self.uploads[0].touched_at > HEARTBEAT_TIMEOUT / 10:
            with self.open_transaction():
                pass

    def release_uploads(self) -> None:
        """Delete the unfinished uploads, which must have no rows. If the database fails, they expire instead."""
        with suppress(DatabaseError):
            if upload_ids := [upload.pk for upload in self.uploads if not upload.done]:
                Upload.objects.filter(pk__in=upload_ids).delete()


@contextmanager
def lock_imports(project: Project, purpose: str) -> Iterator[ImportLock]:
    """Block every import that compares with the stored stories, votes or labels of `project`."""
    kinds = [*KINDS, "arriving stories", "arriving outcomes", REPLACEMENT_LOCK_KIND]
    uploads = acquire_locks(project, kinds, purpose, null_progress, LOCK_TIMEOUT, numbered=False)
    lock = ImportLock(uploads, f"{purpose}: it stalled, and its lock expired. Run it again to complete it.")
    try:
        yield lock
    finally:
        lock.release_uploads()


def acquire_locks(
    project: Project, kinds: Sequence[str], name: str, progress: Progress, timeout: timedelta, *, numbered: bool = True
) -> list[Upload]:
    """Return a new upload for each of `kinds`. All are locked at once, so that two imports cannot deadlock."""
    deadline = timezone.now() + timeout
    while True:
        delete_dead_imports(project.uploads.filter(kind__in=kinds))
        with suppress(IntegrityError), transaction.atomic():
            # `get_committed_filter` relies on uploads being committed in the order of their ids.
            lock_row(Project, project.pk)
            last_number = project.uploads.aggregate(last=Max("number", default=0))["last"]
            number = last_number + 1 if numbered else None
            return [Upload.objects.create(project=project, kind=kind, name=name, number=number) for kind in kinds]
        if timezone.now() >= deadline:
            subject = f" of {' or '.join(kinds)}" if numbered else ""
            raise ImportLockedError(f"Another import{subject} is still running. Try again when it is done.")
        progress(0, "Waiting for another import")
        time.sleep(0.1)


def delete_dead_imports(uploads: QuerySet[Upload]) -> None:
    """Delete those of `uploads` that are unfinished and have no recent heartbeat, with their rows."""
    discard_uploads(uploads.filter(done=False, touched_at__lt=timezone.now() - HEARTBEAT_TIMEOUT))


def discard_uploads(unfinished: QuerySet[Upload]) -> None:
    """Delete the `unfinished` uploads with their rows."""
    for upload in list(unfinished.order_by("-id")):
        if unfinished.filter(pk=upload.pk).update(abandoned=True):
            for model in (Vote, Outcome, PriceBlock, Story):
                delete_in_chunks(model.objects.filter(project=upload.project_id, upload=upload))
            _delete_upload(upload)


def _delete_upload(upload: Upload) -> None:
    """Delete the emptied `upload`, with the voters and groups that were created only for its votes."""
    voters = Voter.objects.filter(member=None, batches=None, profile__isnull=True, excluded=False, paid=0)
    # A model voter that was added on the site may have paid replies and a running job, but no vote yet.
    voters = voters.filter(llm_version=None)
    groups = Group.objects.filter(offered=False, members=None, invitations=None)
    unused_rows = [
        rows.filter(pk__in=ids[start : start + DELETE_CHUNK_SIZE])
        for rows in ((voters, groups) if upload.kind == "votes" else ())
        for ids in [list(rows.filter(project=upload.project_id, votes=None).values_list("pk", flat=True))]
        for start in range(0, len(ids), DELETE_CHUNK_SIZE)
    ]
    with transaction.atomic():
        # While this row exists, no other import can have given them a vote.
        if Upload.objects.filter(pk=upload.pk).update(abandoned=True):
            for rows in unused_rows:
                rows.delete()
            Upload.objects.filter(pk=upload.pk).delete()

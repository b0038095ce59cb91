"""What has changed in a project since outcomes were last resolved. Every tick calls this, so it must be cheap."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.live.models import Checkpoint, Ledger, Resolution
from newsjury_annotation.models import Outcome, PriceBlock, Project, ReplacedBars, Story, Upload

COMMIT_MARGIN = timedelta(minutes=1)
"""Longer than any commit takes, and than machines' clocks differ."""
IDLE_FACTOR = 10
"""A job that reads the whole ledger waits this multiple of its duration before it runs again."""


def get_ledger(project: Project) -> Ledger:
    """Return the ledger of `project`, creating it if necessary."""
    return Ledger.objects.get_or_create(project=project)[0]


def get_max_id(rows: QuerySet[Any]) -> int:
    """Return the largest id in `rows`, or 0 if there are none."""
    return rows.order_by("-id").values_list("id", flat=True).first() or 0


def get_open_stories(project: Project, now: datetime) -> QuerySet[Story]:
    """Return the included stories of `project` whose decision time is after `now`."""
    return Story.objects.for_project(project).included().filter(decision_at__gt=now)


def get_rulings(project: Project) -> QuerySet[Outcome]:
    """Return the outcomes of `project` that were not imported."""
    # Filter through the story, or SQLite would search all of the project's outcomes for them.
    return Outcome.objects.filter(story__project=project, upload=None)


def get_unapplied_corrections(project: Project, now: datetime) -> QuerySet[Resolution]:
    """Return the corrections that were usable before `now` and that the weights do not include yet."""
    checkpoints = Checkpoint.objects.filter(project=project).order_by("-valid_from")
    applied_until = checkpoints.values_list("corrections_until", flat=True).first()
    rows = Resolution.objects.filter(project=project, corrects=True, usable_at__lt=now)
    return rows.filter(usable_at__gte=applied_until) if applied_until else rows


def get_data_version(project: Project) -> dict[str, Any]:
    """Return a value that changes with the inputs of live scores. The audit log covers exclusions and corrections."""
    return {
        "closed": get_ledger(project).closed_count,
        "upload": get_max_id(project.uploads.all()),
        "unfinished": list(project.uploads.filter(done=False).order_by("kind").values_list("id", flat=True)),
        "ruling": get_max_id(get_rulings(project)),
        "action": get_max_id(project.audit_log.all()),
        "settings": project.stored_settings,
    }


@dataclass(frozen=True)
class Changes:
    """The difference between two values of a ledger's resolution cursor. True if there is anything to resolve."""

    before: dict[str, Any]
    after: dict[str, Any]
    """The cursor to store once these changes are processed."""
    uploads: list[Upload]

    def has_changed(self, *names: str) -> bool:
        """Return whether any of the cursor keys `names` differs."""
        return any(self.before.get(name) != self.after[name] for name in names)

    def __bool__(self) -> bool:
        return bool(self.uploads) or self.has_changed("closed", "ruling", "action", "settings")


def _count_retractions(project: Project) -> list[int] | None:
    """Count undone imports and blocks with replaced bars, which can change the outcome of a story of any age."""
    undone = project.uploads.filter(undone_at__isnull=False).exclude(kind="votes")
    counts = [undone.count(), ReplacedBars.objects.filter(upload__project=project).count()]
    return counts if any(counts) else None


def get_changes(project: Project, now: datetime) -> Changes:
    """Return the changes to `project` since outcomes were last resolved."""
    cursor, version = get_ledger(project).resolution_cursor, get_data_version(project)
    low_watermark, handled_ids = cursor.get("floor", 0), set(cursor.get("handled", ()))
    uploads = list(project.uploads.filter(id__gt=low_watermark).order_by("id"))
    # Imports finish in any order, so the watermark stays below the first that is recent or unfinished.
    for upload in uploads:
        if not upload.done or upload.touched_at > now - COMMIT_MARGIN:
            break
        low_watermark = upload.pk
    finished = [upload for upload in uploads if upload.done]
    after = version | {"floor": low_watermark, "handled": [row.pk for row in finished if row.pk > low_watermark]}
    # Counting reads every upload, so it waits for the log entry that follows each retraction.
    has_new_action = cursor.get("action") != version["action"]
    after["retractions"] = _count_retractions(project) if has_new_action else cursor.get("retractions")
    return Changes(cursor, after, [upload for upload in finished if upload.pk not in handled_ids])


def get_available_sources(project: Project, changes: Changes) -> list[str]:
    """Return the price series and outcome targets that `project` has, including those that `changes` add."""
    names = {*get_ledger(project).available_sources, *get_rulings(project).values_list("target", flat=True)[:1]}
    for start in range(0, len(changes.uploads), 500):
        uploads = changes.uploads[start : start + 500]
        names |= PriceBlock.objects.filter(upload__in=uploads).list_series()
        names |= set(Outcome.objects.filter(upload__in=uploads).values_list("target", flat=True).distinct())
    return sorted(names)


def get_story_version(story: Story) -> list[Any]:
    """Return a value that changes with the main inputs of the replayed forecast for `story`."""
    project, vote_ids = story.project, sorted(story.votes.counted().values_list("id", flat=True))
    training = get_current_training(project)
    upload_id = 0 if project.live else get_max_id(project.uploads.filter(done=True))
    return [training and training.pk, upload_id, vote_ids, project.stored_settings]

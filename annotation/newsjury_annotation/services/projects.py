"""Create, configure and delete projects and their groups."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from newsjury_annotation.db import delete_in_chunks, lock_row
from newsjury_annotation.models import Group, Guideline, Lease, Outcome, PriceBlock, Project, Story, StoryQuota, Vote
from newsjury_annotation.services import quotas
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.project import DEFAULT_LABELS, LIVE_DELAY, check_horizon_count

DEFAULT_QUOTAS = {"crowd": 9, "trained": 3, "expert": 1}


def validate_model(instance: models.Model) -> None:
    """Run `full_clean` on `instance`, and raise its first error as an `InputError`."""
    try:
        instance.full_clean()
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        title = getattr(instance._meta.get_field(name), "verbose_name", name) if name != "__all__" else str(instance)
        raise InputError.for_field(str(title), messages[0]) from None


def get_project(slug: str) -> Project:
    """Return the project with `slug`, or raise an `InputError` that lists the existing slugs."""
    if project := Project.objects.filter(slug=slug).first():
        return project
    slugs = ", ".join(Project.objects.values_list("slug", flat=True)[:20]) or "none yet"
    raise InputError(f"There is no project {slug!r}. Projects: {slugs}.")


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Validate `settings` for a project, and return the JSON for `Project.stored_settings`."""
    check_horizon_count(settings.horizons)
    if settings.exchange:
        from newsjury_ensemble.market.calendar import check_exchange

        check_exchange(settings.exchange)
    if settings.mode == "live" and (settings.protocol != "online" or settings.reaction):
        raise InputError("A live project forecasts forward in time: use the online protocol, without reaction.")
    values = settings.model_dump(mode="json", exclude_defaults=True, exclude={"route_keeps_votes"})
    # An explicit UTC differs from the default, under which times without a zone need confirmation.
    return values | ({"timezone": settings.timezone} if settings.has_timezone else {})


@transaction.atomic
def create_project(slug: str, name: str = "", *, live: bool = False, **settings: Any) -> Project:
    """Create a project with the default groups. `settings` are fields of `Settings`."""
    defaults = {"labels": DEFAULT_LABELS, **({"delay": LIVE_DELAY} if live else {})}
    project_settings = Settings(**{**defaults, **settings, "mode": "live" if live else "replay"})
    if not project_settings.labels:
        raise InputError.for_field("labels", "a project has 2 to 20 labels.")
    project = Project(slug=slug, name=name or slug, stored_settings=serialize_settings(project_settings))
    validate_model(project)
    project.save()
    Guideline.objects.create(project=project, version=1)
    Group.objects.bulk_create(Group(project=project, name=key, quota=quota) for key, quota in DEFAULT_QUOTAS.items())
    return project


@transaction.atomic
def update_settings(project: Project, **changes: Any) -> None:
    """Validate and store `changes` to the `Settings` of `project`. A `timezone` of None unsets it."""
    lock_row(Project, project.pk)
    project.refresh_from_db(fields=["stored_settings"])
    old_settings = project.settings
    values = old_settings.model_dump(exclude_unset=True) | changes
    settings = Settings(**{name: value for name, value in values.items() if name != "timezone" or value is not None})
    if settings.mode != old_settings.mode:
        raise InputError("A project stays live or a replay, as it was created.")
    if settings.labels != old_settings.labels and (not settings.labels or uses_labels(project)):
        reason = "they cannot change here once the project has votes, outcomes or gold stories."
        advice = "Rename, add or merge them under Labels, or with `newsjury label`."
        raise InputError.for_field("labels", f"{reason} {advice}")
    project.stored_settings = serialize_settings(settings)
    project.save(update_fields=["stored_settings"])


def _dump_settings(project: Project) -> dict[str, Any]:
    values = project.settings.model_dump(mode="json", exclude={"route_keeps_votes"})
    return values | {"timezone": project.stored_settings.get("timezone")}


def configure_project(project: Project, changes: dict[str, Any]) -> str:
    """Apply the settings `changes` to `project`, and return a sentence for the audit log."""
    old_values = _dump_settings(project)
    update_settings(project, **changes)
    new_values = {name: value for name, value in _dump_settings(project).items() if value != old_values[name]}
    if not new_values:
        return "No setting changed."
    if "labels" in new_values:
        Project.objects.filter(pk=project.pk).update(labels_from_files=False)
    pairs = (f"{name} = {','.join(value) if isinstance(value, list) else value}" for name, value in new_values.items())
    return f"Set {', '.join(pairs)}. Results follow at the next retraining."


def uses_labels(project: Project) -> bool:
    """Return whether any vote, lease, outcome or gold story of `project` depends on its labels."""
    return (
        Vote.objects.filter(project=project).exists()
        or Lease.objects.filter(voter__project=project).exists()
        or Outcome.objects.filter(project=project, target=LABEL_TARGET).exists()
        or Story.objects.filter(project=project, gold__isnull=False).exists()
    )


def save_group(project: Project, name: str, **values: Any) -> Group:
    """Create or update the group `name` with the field `values`, and recompute the quotas."""
    with transaction.atomic():
        group = project.groups.filter(name__iexact=name.strip()).first() or Group(project=project, name=name.strip())
        if group.pk:
            # Routing and other admins write to the row too.
            lock_row(Group, group.pk)
            group.refresh_from_db()
        quota_changed = group.pk is None or values.get("quota", group.quota) != group.quota
        for field, value in values.items():
            setattr(group, field, value)
        group.offered = group.offered or group.quota > 0
        validate_model(group)
        group.save()
        if quota_changed:
            quotas.invalidate_quotas(project)
    quotas.recompute_quotas(project)
    return group


@transaction.atomic
def save_guidelines(project: Project, text: str, *, force: bool = False) -> Guideline:
    """Store `text` as a new guideline version, unless it is unchanged and `force` is false."""
    lock_row(Project, project.pk)
    current = project.guidelines.all()[0]
    if text == current.text and not force:
        return current
    return Guideline.objects.create(project=project, version=current.version + 1, text=text)


def delete_project(project: Project, confirmation: str) -> None:
    """Delete `project` with all its rows. `confirmation` must equal its slug."""
    if confirmation.strip() != project.slug:
        raise InputError(f"Type the project's short name, {project.slug}, to delete it.")
    project.members.all().delete()
    # Delete the large tables first, in short transactions, so that votes in other projects never wait long.
    for queryset in (
        StoryQuota.objects.filter(group__project=project),
        Lease.objects.filter(voter__project=project),
        *(model.objects.filter(project=project) for model in (Vote, Outcome, PriceBlock, Story)),
    ):
        delete_in_chunks(queryset)
    project.delete()

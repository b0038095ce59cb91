"""Rename, add and merge labels in a project that may have votes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db.models import Q
from django.utils import timezone

from newsjury_annotation.db import lock_row, update_rows
from newsjury_annotation.models import ArchivedVote, Gold, Outcome, Project, Story, Vote, Voter
from newsjury_annotation.selectors.assignment import has_return_targets
from newsjury_annotation.selectors.labels import get_current_label, get_current_probabilities
from newsjury_annotation.services.import_locks import lock_imports
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_annotation.services.projects import serialize_settings
from newsjury_annotation.services.vote_revisions import CHUNK_SIZE, archive_votes
from newsjury_annotation.signals import label_replaced
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.exceptions import InputError


def rename_label(project: Project, old_name: str, new_name: str) -> str:
    """Rename a label wherever it is stored, except in the ledger, and return an audit log sentence."""
    with _lock_labels(project):
        old_name = _find_label(project, old_name)
        new_name = _validate_new_name(project, new_name, replaces=old_name)
        new_labels = [new_name if label == old_name else label for label in project.labels]
        _save_labels(project, new_labels, old_name, new_name)
        vote_count = _relabel_rows(project, old_name, new_name)
        archive = ArchivedVote.objects.filter(project=project)
        archive.filter(label=old_name).update(label=new_name)
        for labels in list(archive.filter(labels__isnull=False).values_list("labels", flat=True).distinct()):
            if labels and old_name in labels:
                archive.filter(labels=labels).update(labels=[new_name if name == old_name else name for name in labels])
    return f"Renamed the label {old_name} to {new_name}. Votes with it: {vote_count:,}."


def add_label(project: Project, name: str) -> str:
    """Append a label, which has probability 0 in stored votes, and return an audit log sentence."""
    with _lock_labels(project):
        old_labels, name = project.labels, _validate_new_name(project, name)
        _save_labels(project, [*old_labels, name])
        _convert_probabilities(project, old_labels)
    return f"Added the label {name}."


def merge_labels(project: Project, source: str, target: str) -> str:
    """Turn `source` into `target`, archive the votes that change, and return an audit log sentence."""
    with _lock_labels(project):
        old_labels, source, target = project.labels, _find_label(project, source), _find_label(project, target)
        if source == target:
            raise InputError(f"The label {source!r} cannot be merged into itself. Name two different labels.")
        if len(old_labels) == 2:
            raise InputError("A project needs at least 2 labels, so its only two cannot be merged.")
        closed_votes = Vote.objects.filter(project=project, story__decision_at__lte=timezone.now())
        positive = project.settings.positive_label
        if positive in (source, target) and has_return_targets(project) and closed_votes.exists():
            raise InputError(
                f"The positive label {positive!r} cannot be merged once live voting has closed on a story, "
                "because that would change the direction of past votes on returns."
            )
        changed = Vote.objects.filter(Q(label=source) | Q(probabilities__isnull=False), project=project)
        vote_count = changed.count()
        archive_votes(project, changed, ArchivedVote.Reason.MERGED, None)
        _save_labels(project, [label for label in old_labels if label != source], source, target)
        _relabel_rows(project, source, target)
        _convert_probabilities(project, old_labels)
    return f"Merged the label {source} into {target}. Votes changed: {vote_count:,}."


@contextmanager
def _lock_labels(project: Project) -> Iterator[None]:
    """Open one transaction, during which no import runs and no member votes."""
    with lock_imports(project, "a change of labels") as lock, lock.open_transaction():
        for voter_id in project.members.order_by("voter").values_list("voter", flat=True):
            lock_row(Voter, voter_id)
        lock_row(Project, project.pk)
        project.refresh_from_db()
        yield
        mark_revised(project)


def _find_label(project: Project, name: str) -> str:
    for label in project.labels:
        if label.casefold() == name.strip().casefold():
            return label
    raise InputError(f"{name[:100]!r} is not one of the labels: {', '.join(project.labels)}.")


def _validate_new_name(project: Project, name: str, replaces: str | None = None) -> str:
    name = name.strip()
    if "," in name or not name.isprintable():
        raise InputError("A label cannot contain a comma or a control character.")
    if name == replaces or any(label != replaces and label.casefold() == name.casefold() for label in project.labels):
        raise InputError(f"The project already has the label {name!r}. To combine two labels, merge them.")
    successor = get_current_label(project, name)
    if successor not in (name, replaces) and Story.objects.filter(project=project, decision_at__isnull=False).exists():
        raise InputError(f"In the ledger, {name!r} is a former name of the label {successor!r}. Choose another name.")
    return name


def _save_labels(project: Project, labels: Sequence[str], old_name: str = "", new_name: str = "") -> None:
    """Store `labels`, and record that `old_name` became `new_name`. The positive label follows that change."""
    settings = project.settings
    positive = new_name if settings.positive_label == old_name else settings.positive_label
    settings = settings.with_overrides(labels=tuple(labels), positive=None)
    if positive and settings.positive_label != positive:
        settings = settings.with_overrides(positive=positive)
    former_labels = {**(project.former_labels or {}), **({old_name: new_name} if old_name else {})}
    project.former_labels = {
        former: new_name if current == old_name else current
        for former, current in former_labels.items()
        if former not in labels
    }
    project.stored_settings, project.labels_from_files = serialize_settings(settings), False
    project.save(update_fields=["stored_settings", "former_labels", "labels_from_files"])


def _relabel_rows(project: Project, old_name: str, new_name: str) -> int:
    """Return the number of changed votes. Outcomes of return targets have their own labels, and are not changed."""
    Outcome.objects.filter(project=project, target=LABEL_TARGET, label=old_name).update(label=new_name)
    Gold.objects.filter(story__project=project, label=old_name).update(label=new_name)
    label_replaced.send(Project, project=project, old=old_name, new=new_name)
    return Vote.objects.filter(project=project, label=old_name).update(label=new_name)


def _convert_probabilities(project: Project, old_labels: Sequence[str]) -> None:
    """Reorder each probability vote from `old_labels` to the current labels, and set its most likely label."""
    labels, positive, last_id = project.labels, project.settings.positive_label, 0
    votes = Vote.objects.filter(project=project, probabilities__isnull=False).order_by("pk")
    while rows := list(votes.filter(pk__gt=last_id).values_list("pk", "probabilities")[:CHUNK_SIZE]):
        changes = {}
        for vote_id, stored in rows:
            probabilities = get_current_probabilities(project, stored, old_labels) or []
            label = max(zip(labels, probabilities, strict=True), key=lambda pair: (pair[1], pair[0] == positive))[0]
            changes[vote_id] = {"label": label, "probabilities": probabilities}
        update_rows(Vote, changes)
        last_id = rows[-1][0]

"""Adjudication. A ruling made from the votes only trains models; a blind one on a random sample also scores."""

import random

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from newsjury_annotation.models import Outcome, Project, Story, Vote, Voter
from newsjury_annotation.selectors import adjudication
from newsjury_annotation.services.exposure import record_story_exposure
from newsjury_annotation.services.votes import parse_label
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.exceptions import InputError


def draw_blind_sample(project: Project, size: int) -> int:
    """Add up to `size` random stories with votes to the blind sample, which hides their votes. Return the count.

    Stories with a ruling made from the votes are eligible, or the sample would lack the hard stories.
    """
    has_votes = Exists(Vote.objects.counted().filter(story=OuterRef("pk")))
    stories = adjudication.filter_undecided_stories(project, ignore_rulings=True).filter(has_votes, blind=False)
    story_ids = list(stories.values_list("id", flat=True))
    return Story.objects.filter(pk__in=random.sample(story_ids, min(size, len(story_ids)))).update(blind=True)


def record_ruling(story: Story, label: str, adjudicator: Voter | None = None, *, allow_blind: bool = True) -> Outcome:
    """Record `label` as the ruling on `story`, superseding any earlier one, and return it.

    It is blind only for a story of the blind sample whose votes `adjudicator` has not seen.
    """
    if adjudication.has_external_outcome(story):
        raise InputError("This story has an outcome already. To correct it, import an outcomes file.")
    project, label = story.project, parse_label(story.project, label)
    rulings = story.outcomes.filter(target=LABEL_TARGET)
    sample: QuerySet[Story]
    if adjudicator:
        sample = Story.objects.included().filter(adjudication.get_unexposed_filter(adjudicator), blind=True)
    else:
        sample = adjudication.get_pending_blind_stories(project)
    is_blind = allow_blind and sample.filter(pk=story.pk).exists()
    if adjudicator and not is_blind:
        record_story_exposure(adjudicator.pk, [story.pk])
    # Idempotent: a repeated blind ruling, as from a double click, stays blind.
    if unchanged := rulings.filter(source=Outcome.Source.BLIND, label=label).last():
        return unchanged
    with transaction.atomic():
        rulings.filter(source=Outcome.Source.BLIND).update(source=Outcome.Source.SUPERSEDED)
        source = Outcome.Source.BLIND if is_blind else Outcome.Source.RULING
        return Outcome.objects.create(project=project, story=story, target=LABEL_TARGET, label=label, source=source)


def describe_ruling(ruling: Outcome) -> str:
    """Return a confirmation message for `ruling`."""
    return f"Recorded a {ruling.get_source_display()} on {ruling.story.key}: {ruling.label}."

"""Queries for the stories that need a ruling."""

from django.db.models import Count, Exists, ExpressionWrapper, FloatField, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest

from newsjury_annotation.models import Exposure, Outcome, Project, Story, Vote, Voter
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_ensemble.durations import LABEL_TARGET


def get_unexposed_filter(voter: Voter) -> Q:
    """Return a filter for the stories whose votes `voter` has not seen. Their own vote counts as seen."""
    last_vote_id = Voter.objects.values_list("last_exposed_vote_id", flat=True).get(pk=voter.pk)
    seen_votes = Vote.objects.filter(Q(id__lte=last_vote_id) | Q(voter=voter), story=OuterRef("pk"))
    return Q(~Exists(seen_votes), ~Exists(Exposure.objects.filter(story=OuterRef("pk"), voter=voter)))


def filter_undecided_stories(project: Project, *, ignore_rulings: bool = False) -> QuerySet[Story]:
    """Return the included stories without a label outcome. `ignore_rulings` disregards rulings made from the votes."""
    outcomes = Outcome.objects.filter(story=OuterRef("pk"), target=LABEL_TARGET)
    if ignore_rulings:
        outcomes = outcomes.exclude(source=Outcome.Source.RULING)
    return Story.objects.for_project(project).included().filter(~Exists(outcomes))


def get_disputed_story_ids(project: Project) -> list[int]:
    """Return the undecided stories on which no label has over two thirds of people's votes, most divided first."""
    stories = filter_undecided_stories(project).filter(blind=False)
    votes = Vote.objects.counted().filter(get_committed_filter(project), story__in=stories, score=None)
    max_count = Greatest(*(Count("id", filter=Q(label=label)) for label in project.labels))
    majority = ExpressionWrapper(1.0 * max_count / Count("id"), FloatField())
    rows = votes.filter(voter__kind=Voter.Kind.PERSON).values("story").annotate(majority=majority)
    return list(rows.filter(majority__lte=2 / 3 + 1e-9).order_by("majority", "story").values_list("story", flat=True))


def get_pending_blind_stories(project: Project) -> QuerySet[Story]:
    """Return the stories in the blind sample of `project` that still need a blind ruling."""
    return filter_undecided_stories(project, ignore_rulings=True).filter(blind=True).order_by("position", "id")


def get_blind_queue(project: Project, adjudicator: Voter) -> QuerySet[Story]:
    """Return the stories that await a blind ruling and whose votes `adjudicator` has not seen."""
    return get_pending_blind_stories(project).filter(get_unexposed_filter(adjudicator))


def has_external_outcome(story: Story) -> bool:
    """Return whether `story` has an imported label outcome, which takes precedence over any ruling."""
    sources = [Outcome.Source.UPLOAD, Outcome.Source.PRICES]
    return story.outcomes.filter(target=LABEL_TARGET, source__in=sources).exists()

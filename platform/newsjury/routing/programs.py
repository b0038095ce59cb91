"""Programs in routing: their pilot, and whether a story should wait for a language model's vote."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef

from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Outcome, Project, Story, Vote, Voter
from newsjury_ensemble.stopping import PILOT_STORY_COUNT

MAX_MODEL_WAIT = timedelta(minutes=2)
"""A live story waits for the language models at most this long, and at most a quarter of its voting time."""
MIN_TRAINING_INTERVAL = timedelta(minutes=10)


def count_pilot_stories(voter: Voter) -> int:
    """Return how many stories, up to `PILOT_STORY_COUNT`, the program `voter` shares with people or outcomes."""
    people_votes = Vote.objects.counted().filter(story=OuterRef("story"), voter__kind=Voter.Kind.PERSON)
    outcomes = Outcome.objects.filter(story=OuterRef("story"), source__in=[Outcome.Source.UPLOAD, Outcome.Source.BLIND])
    votes = Vote.objects.counted().filter(voter=voter, story__excluded=False, story__gold=None)
    return votes.filter(Exists(people_votes) | Exists(outcomes))[:PILOT_STORY_COUNT].count()


def enqueue_pilot_training(project: Project, unchecked_ids: set[int], now: datetime) -> None:
    """Retrain the replay `project` once one of the programs `unchecked_ids` has a complete pilot.

    The jury of a replay learns only in a training.
    """
    latest_job = project.jobs.filter(kind="train").order_by("-id").first()
    if latest_job and (latest_job.finished_at is None or now - latest_job.finished_at < MIN_TRAINING_INTERVAL):
        return
    if any(count_pilot_stories(voter) >= PILOT_STORY_COUNT for voter in project.voters.filter(pk__in=unchecked_ids)):
        enqueue_job("train", project)


def get_expected_model_ids(project: Project) -> set[int]:
    """Return the ids of the language models whose votes are expected: live, those that voted on the latest story."""
    model_ids = set(project.voters.filter(excluded=False).exclude(knowledge_cutoff="").values_list("id", flat=True))
    if not (model_ids and project.live):
        return model_ids
    latest_story = project.closed_stories.order_by("-number").values_list("story", flat=True).first()
    return model_ids & set(Vote.objects.counted().filter(story=latest_story).values_list("voter", flat=True))


def can_wait_for_models(story: Story, now: datetime) -> bool:
    """Return whether the live `story` has time at `now` to wait for language models before people are asked."""
    if story.decision_at is None or story.received_at is None:
        return False
    return now - story.received_at < min(MAX_MODEL_WAIT, (story.decision_at - story.received_at) / 4)

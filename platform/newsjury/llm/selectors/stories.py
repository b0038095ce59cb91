"""The stories that a version has yet to answer, in the form in which a model receives them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Coalesce

from newsjury.jobs.models import Job
from newsjury.live.selectors.changes import get_open_stories
from newsjury.llm.models import NEVER_EDITED, UNFINISHED_ABSTENTIONS, Reply, VoterVersion
from newsjury_annotation.models import Project, Story, Vote, Voter
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.selectors.sealing import get_seal_start
from newsjury_ensemble import llm

SAMPLE_SIZE = 20
CHUNK_SIZE = 200
LIVE_RETRY_DELAY = timedelta(seconds=30)
_HAS_TEXT = ~Q(headline="", text="")


class PromptStory(NamedTuple):
    """`story`, whose id is its primary key, as it was at `edited_at`."""

    story: llm.Story
    edited_at: datetime


def get_run_stories(project: Project) -> QuerySet[Story]:
    """Return the stories of `project` that a run covers. One that arrived live takes votes only while it is open."""
    return Story.objects.for_project(project).included().filter(_HAS_TEXT, decision_at=None)


def get_comparable_stories(project: Project) -> QuerySet[Story]:
    """Return the stories of `project` on which prompts may be tuned: not sealed, open or awaiting a blind ruling."""
    stories = Story.objects.for_project(project).included().filter(_HAS_TEXT)
    stories = stories.filter(Q(decision_at=None) | Q(closed_story__isnull=False))
    stories = stories.exclude(blind=True, pk__in=get_pending_blind_stories(project).order_by().values("pk"))
    settings = project.settings
    if seal_start := get_seal_start(settings):
        is_history_before_seal = Q(decision_at=None, published_at__lt=seal_start - settings.delay)
        stories = stories.filter(Q(decision_at__lt=seal_start) | is_history_before_seal)
    return stories


def get_people_votes(project: Project) -> QuerySet[Vote]:
    """Return the counted votes of the people of `project` that have a label."""
    return Vote.objects.for_project(project).counted().filter(voter__kind=Voter.Kind.PERSON).exclude(label="")


def choose_sample(project: Project) -> list[int]:
    """Return the ids of `SAMPLE_SIZE` stories. Those that people voted on come first, then those of earlier trials."""
    earlier_ids = {pk for ids in project.llm_versions.values_list("sample_story_ids", flat=True) for pk in ids}
    stories = get_comparable_stories(project).alias(
        has_votes=Exists(get_people_votes(project).filter(story=OuterRef("pk"))),
        is_earlier=Q(pk__in=[0, *earlier_ids]),
        # A multiplicative hash spreads the sample over the project, and is the same on every database.
        position_hash=F("pk") * 2_654_435_761 % 2**32,
    )
    ordered = stories.order_by("-has_votes", "-is_earlier", "position_hash")
    return list(ordered.values_list("pk", flat=True)[:SAMPLE_SIZE])


def get_current_replies(version: VoterVersion) -> QuerySet[Reply]:
    """Return the finished replies of `version` to their stories' current texts."""
    return version.replies.filter_finished().filter(story_edited_at=Coalesce("story__edited_at", Value(NEVER_EDITED)))


def _has_vote(version: VoterVersion, story_field: str = "pk") -> Exists:
    return Exists(Vote.objects.filter(story=OuterRef(story_field), voter=version.voter_id))


def filter_unanswered(version: VoterVersion, stories: QuerySet[Story]) -> QuerySet[Story]:
    """Return those of `stories` that have neither a vote of `version` nor its finished reply to their current text."""
    return stories.filter(~_has_vote(version), ~Exists(get_current_replies(version).filter(story=OuterRef("pk"))))


def get_unpublished_replies(version: VoterVersion) -> QuerySet[Reply]:
    """Return the answers of `version` that a run can turn into votes without a request, such as those of a trial."""
    is_in_run = Exists(get_run_stories(version.project).filter(pk=OuterRef("story")))
    return get_current_replies(version).filter(is_in_run, ~_has_vote(version, "story"), abstention="")


def get_claimable_stories(version: VoterVersion, now: datetime) -> QuerySet[Story]:
    """Return the stories open at `now` that `version` has not answered, unless one is in progress or just failed."""
    running_ids = Job.objects.filter(finished_at=None, state=Job.State.RUNNING).values("pk")
    unfinished = version.replies.filter(story=OuterRef("pk"), abstention__in=UNFINISHED_ABSTENTIONS)
    is_claimed = Exists(unfinished.filter(Q(job_id__in=running_ids) | Q(updated_at__gt=now - LIVE_RETRY_DELAY)))
    return filter_unanswered(version, get_open_stories(version.project, now).filter(_HAS_TEXT, ~is_claimed))


def load_prompt_stories(project: Project, stories: QuerySet[Story]) -> list[PromptStory]:
    """Return `stories` of `project`, in their order, with the names of their companies."""
    rows = list(stories.values_list("pk", "text", "headline", "symbol", "edited_at"))
    names = dict(project.companies.filter(symbol__in={row[3] for row in rows}).values_list("symbol", "name"))
    return [
        PromptStory(llm.Story(str(pk), text, headline, symbol, names.get(symbol, "")), edited_at or NEVER_EDITED)
        for pk, text, headline, symbol, edited_at in rows
    ]


def iter_prompt_stories(project: Project, stories: QuerySet[Story]) -> Iterator[PromptStory]:
    """Yield `stories` of `project` in id order. Each chunk is a new query, so that it reflects edits and exclusions."""
    last_id = 0
    while chunk := load_prompt_stories(project, stories.filter(pk__gt=last_id).order_by("pk")[:CHUNK_SIZE]):
        yield from chunk
        last_id = int(chunk[-1].story.id)

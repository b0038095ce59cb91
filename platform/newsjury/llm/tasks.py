"""The jobs that send stories to a language model: a trial, a run, and votes on arriving stories."""

import time
from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from newsjury.jobs.attempt import Attempt, AttemptSupersededError
from newsjury.jobs.models import Job
from newsjury.llm.models import VoterVersion
from newsjury.llm.selectors import stories as story_selectors
from newsjury.llm.selectors.comparison import compare_sample, describe_sample
from newsjury.llm.selectors.stories import PromptStory, filter_unanswered, iter_prompt_stories
from newsjury.llm.selectors.versions import build_voter, format_amount, get_jobs, get_versions
from newsjury.llm.services.budget import reserve_allowance
from newsjury.llm.services.replies import ReplyStore
from newsjury.llm.services.versions import update_vote_price
from newsjury_annotation.models import Story
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_ensemble import llm
from newsjury_ensemble.exceptions import InputError

LIVE_TIMEOUT_SECONDS = 60
_LIVE_ATTEMPTS = 3
"""A live job's allowance covers this many attempts at each story, at their highest possible cost."""


class _Collector:
    """Sends stories to the version of `attempt`, and stores the replies."""

    def __init__(self, attempt: Attempt, *, casts_votes: bool) -> None:
        if (version := get_versions(attempt.project).filter(pk=attempt.job.arguments["version"]).first()) is None:
            raise InputError("The model voter was removed.")
        self.attempt, self.version = attempt, version
        self.store = ReplyStore(version, attempt.job, casts_votes=casts_votes)
        self._story_count, self._is_cancelled = 0, False

    def _check_stop_conditions(self) -> bool:
        """Report progress, and return whether to send no further story."""
        count, total = self.store.reply_count, max(self._story_count, 1)
        cost = f", at a cost of {format_amount(self.store.cost)}" if self.version.pricing else ""
        try:
            self.attempt.report_progress(count / total, f"{self.version}: {count:,} of {total:,} stories{cost}")
        except AttemptSupersededError:
            self._is_cancelled = True
        return self._is_cancelled or self.version.voter.excluded or self.version.is_outdated

    def collect_replies(
        self, stories: Iterable[PromptStory], story_count: int, budget: float | None, **limits: Any
    ) -> bool:
        """Send `stories`, of `story_count` in this job, within `budget` and `limits`. Return whether it sufficed."""
        self._story_count = story_count
        summary = llm.collect_replies(
            build_voter(self.version),
            self.store.track_stories(stories),
            self.store.record_reply,
            on_request=self.store.record_request,
            is_cancelled=self._check_stop_conditions,
            concurrency=self.version.concurrency,
            budget=budget,
            **limits,
        )
        if self._is_cancelled:
            raise AttemptSupersededError
        # This raises the reason if the voter was excluded or the labels changed meanwhile.
        build_voter(self.version)
        return summary.stop_reason != "budget"

    def collect_unanswered(self, stories: QuerySet[Story]) -> str:
        """Send each of `stories` that has no finished reply. Return a sentence if the budget ran out, else ""."""
        version, job = self.version, self.attempt.job
        if get_jobs(version).filter(state=Job.State.RUNNING, pk__lt=job.pk).exists():
            raise InputError(f"{version} is busy with another job. Wait for it, or cancel it.")
        stories = filter_unanswered(version, stories)
        story_count = stories.count()
        # Arriving stories must find free budget while a long run holds its allowance, so it takes half at a time.
        share = 0.5 if version.project.live else 1.0
        while True:
            reply_count, budget = self.store.reply_count, reserve_allowance(version, job, share=share)
            unsent = stories.filter(pk__gt=self.store.last_sent_id)
            if self.collect_replies(iter_prompt_stories(version.project, unsent), story_count, budget):
                return ""
            if share == 1:
                return f"It stopped at the budget, with stories left: {stories.count():,}. Raise the budget to resume."
            share = share if self.store.reply_count > reply_count else 1.0

    def describe_totals(self) -> str:
        """Return the counts and the cost of this attempt in sentences."""
        store = self.store
        cost = f" Cost: {format_amount(store.cost)}." if self.version.pricing else ""
        return f"Votes of {self.version}: {store.vote_count:,}. Abstentions: {store.abstention_count:,}.{cost}"


def run_trial(attempt: Attempt) -> str:
    """Store a version's replies to a sample of stories, and cast no vote."""
    collector = _Collector(attempt, casts_votes=False)
    version = collector.version
    version.sample_story_ids = story_selectors.choose_sample(attempt.project)
    if not version.sample_story_ids:
        raise InputError("No story can be tried. Import stories with text that are outside any sealed period.")
    version.save(update_fields=["sample_story_ids"])
    stories = Story.objects.filter(pk__in=version.sample_story_ids)
    try:
        budget_note = collector.collect_unanswered(stories)
    finally:
        update_vote_price(version)
    rows = compare_sample(version)
    return f"{describe_sample(rows) if rows else ''} {budget_note}".strip()


def run_voter(attempt: Attempt) -> str:
    """Cast a version's votes on every story that has none. Stored replies are used before any request is sent."""
    collector = _Collector(attempt, casts_votes=True)
    version = collector.version
    build_voter(version)
    unpublished = story_selectors.get_unpublished_replies(version).order_by("pk").values_list("pk", flat=True)
    try:
        last_id = 0
        while reply_ids := list(unpublished.filter(pk__gt=last_id)[: story_selectors.CHUNK_SIZE]):
            collector.store.publish_replies(reply_ids)
            last_id = reply_ids[-1]
        budget_note = collector.collect_unanswered(story_selectors.get_run_stories(attempt.project))
    finally:
        update_vote_price(version)
        if collector.store.vote_count and attempt.job_row.exists():
            mark_revised(attempt.project)
    return f"{collector.describe_totals()} {budget_note}".strip()


def vote_on_open_stories(attempt: Attempt) -> str:
    """Cast a version's votes on the open stories that no other job has claimed. Closing never waits for them."""
    collector = _Collector(attempt, casts_votes=True)
    version, store = collector.version, collector.store
    version_row = VoterVersion.objects.filter(pk=version.pk, votes_on_arrival=True)
    try:
        voter = build_voter(version)
        stories, last_decision_at = store.claim_open_stories() if version.votes_on_arrival else ([], None)
        if last_decision_at is None:
            return "No open story was waiting."
        max_amount = _LIVE_ATTEMPTS * sum(voter.compute_max_cost(story) for story, _ in stories)
        budget = reserve_allowance(version, attempt.job, max_amount=max_amount)
        deadline = time.time() + (last_decision_at - timezone.now()).total_seconds()
        is_covered = collector.collect_replies(
            stories, len(stories), budget, deadline=deadline, timeout=LIVE_TIMEOUT_SECONDS
        )
    except InputError as error:
        version_row.update(live_error=str(error), live_failed_at=timezone.now())
        raise
    if not is_covered:
        store.mark_unsent_stories(stories)
    error_text = "" if is_covered else "The budget does not cover arriving stories. Raise it, and run again."
    version_row.update(live_error=error_text, live_failed_at=None)
    if version.voter.vote_price is None:
        update_vote_price(version)
    return collector.describe_totals()

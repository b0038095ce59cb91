"""Storing each reply, its cost and its vote in one transaction, so that a resumed job repeats no finished request."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime

from django.utils import timezone

from newsjury.jobs.attempt import AttemptSupersededError
from newsjury.jobs.models import Job
from newsjury.live.models import Ledger
from newsjury.live.selectors.changes import get_ledger
from newsjury.llm.models import NEVER_EDITED, Reply, VoterVersion
from newsjury.llm.selectors.stories import PromptStory, get_claimable_stories, load_prompt_stories
from newsjury.llm.services.budget import record_spending
from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.models import Group, Project, Story, Vote, Voter
from newsjury_annotation.services.votes import parse_probabilities
from newsjury_ensemble import llm

GROUP_NAME = "language-models"
"""It has no quota, so these votes take no slot from people or from programs that lease batches."""
MAX_LIVE_STORIES = 100
_UPDATED_FIELDS = [field.name for field in Reply._meta.fields if field.name not in ("id", "version", "story")]


class ReplyStore:
    """Records the requests and replies of `job` for `version`. With `casts_votes`, each answer is also a vote."""

    def __init__(self, version: VoterVersion, job: Job, *, casts_votes: bool) -> None:
        self._version, self._project, self._job, self._casts_votes = version, version.project, job, casts_votes
        self._ledger_id = get_ledger(self._project).pk if self._project.live else None
        self._edit_times: dict[str, datetime] = {}
        self._reserved_amounts: dict[str, float] = {}
        self.reply_count = self.abstention_count = self.vote_count = 0
        self.cost, self.last_sent_id = 0.0, 0

    def track_stories(self, stories: Iterable[PromptStory]) -> Iterator[llm.Story]:
        """Yield `stories` for the library, and remember which revision of each is sent."""
        for story, edited_at in stories:
            self._edit_times[story.id] = edited_at
            yield story

    def claim_open_stories(self) -> tuple[list[PromptStory], datetime | None]:
        """Claim the open stories that are due first, and return them with their last decision time."""
        with write_transaction():
            lock_row(VoterVersion, self._version.pk)
            stories = get_claimable_stories(self._version, timezone.now()).order_by("decision_at", "pk")
            decision_times = dict(stories.values_list("pk", "decision_at")[:MAX_LIVE_STORIES])
            self._save_replies([self._build_reply(pk, abstention="interrupted") for pk in decision_times])
        claimed = Story.objects.filter(pk__in=list(decision_times)).order_by("decision_at", "pk")
        return load_prompt_stories(self._project, claimed), max(filter(None, decision_times.values()), default=None)

    def mark_unsent_stories(self, stories: list[PromptStory]) -> None:
        """Record that the budget did not cover those of the claimed `stories` that were not sent."""
        claimed = self._version.replies.filter(story__in=[int(story.id) for story, _ in stories], job_id=self._job.pk)
        with write_transaction():
            claimed.filter(abstention="interrupted", prompt_version="").update(abstention="budget")

    def record_request(self, story: llm.Story, reserved_amount: float) -> None:
        """Charge `reserved_amount` before `story` is sent or retried, so that the budget also covers a lost reply."""
        self.last_sent_id = max(self.last_sent_id, int(story.id))
        if reserved_amount:
            with write_transaction():
                record_spending(self._version, self._job, reserved_amount)
            self._reserved_amounts[story.id] = self._reserved_amounts.get(story.id, 0.0) + reserved_amount

    def record_reply(self, result: llm.Reply) -> None:
        """Store `result` with its actual cost, and cast its vote."""
        values = asdict(result) | {"abstention": result.abstention or ""}
        story_id = values.pop("story_id")
        reply = self._build_reply(int(story_id), story_edited_at=self._edit_times.pop(story_id), **values)
        with write_transaction():
            self._lock_rows()
            record_spending(self._version, self._job, reply.cost - self._reserved_amounts.pop(story_id, 0.0))
            # Undoing an import may have deleted the story.
            if story := Story.objects.filter(pk=reply.story_id).only("edited_at", "decision_at").first():
                self._save_replies([reply])
                if self._casts_votes and not reply.abstention:
                    self._cast_votes([(reply, story)])
        self.reply_count += 1
        self.abstention_count += bool(reply.abstention)
        self.cost += reply.cost

    def publish_replies(self, reply_ids: list[int]) -> None:
        """Cast the votes of the stored replies `reply_ids`."""
        with write_transaction():
            self._lock_rows()
            replies = Reply.objects.filter(pk__in=reply_ids).select_related("story").order_by("story")
            self._cast_votes([(reply, reply.story) for reply in replies])

    def _build_reply(self, story_id: int, **values: object) -> Reply:
        return Reply(version=self._version, story_id=story_id, job_id=self._job.pk, updated_at=timezone.now(), **values)

    @staticmethod
    def _save_replies(replies: list[Reply]) -> None:
        unique_fields = ["story", "version"]
        Reply.objects.bulk_create(
            replies, update_conflicts=True, update_fields=_UPDATED_FIELDS, unique_fields=unique_fields
        )

    def _lock_rows(self) -> None:
        """Wait for any exclusion, closing or change of labels, and reload what it may have changed."""
        version, project = self._version, self._project
        lock_row(Voter, version.voter_id)
        if self._ledger_id:
            lock_row(Ledger, self._ledger_id)
        lock_row(Project, project.pk)
        fields = "current_labels", "voter__excluded", "project__stored_settings", "project__former_labels"
        if (row := VoterVersion.objects.filter(pk=version.pk).order_by("pk").values_list(*fields).first()) is None:
            raise AttemptSupersededError
        version.current_labels, version.voter.excluded, project.stored_settings, project.former_labels = row

    def _cast_votes(self, answers: list[tuple[Reply, Story]]) -> None:
        """Insert a vote for each of `answers`, unless the story's text or the set of labels has changed since."""
        answers = [row for row in answers if row[0].story_edited_at == (row[1].edited_at or NEVER_EDITED)]
        if answers and not self._version.is_outdated:
            defaults = {"name": GROUP_NAME, "quota": 0, "offered": False}
            group, _ = Group.objects.get_or_create(project=self._project, name__iexact=GROUP_NAME, defaults=defaults)
            votes = [self._build_vote(reply, story, group) for reply, story in answers]
            self.vote_count += len(Vote.objects.bulk_create(votes, ignore_conflicts=True))

    def _build_vote(self, reply: Reply, story: Story, group: Group) -> Vote:
        version, project, now = self._version, self._project, timezone.now()
        vote = Vote(project=project, story=story, voter=version.voter, group=group, rationale=reply.rationale)
        vote.label, vote.score, vote.seconds = version.translate_label(reply.label), reply.score, reply.seconds
        if probabilities := version.translate_probabilities(reply.probabilities):
            vote.label, vote.probabilities = parse_probabilities(project, probabilities)
        # A live project's training history has no deadline, and a time after its decision time would drop the vote.
        vote.voted_at = None if project.live and story.decision_at is None else now
        if story.decision_at and now > story.decision_at:
            vote.status = Vote.Status.LATE
        elif version.voter.excluded:
            vote.status = Vote.Status.EXCLUDED
        return vote

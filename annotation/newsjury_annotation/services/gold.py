"""Creating and removing gold and practice stories."""

import secrets

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Gold, Lease, Project, Story, Vote, Voter
from newsjury_annotation.selectors.assignment import UNDATED_POSITION
from newsjury_annotation.services import quotas
from newsjury_annotation.services.exclusion import restore_votes
from newsjury_annotation.services.invalidation import finish_revision
from newsjury_annotation.services.votes import parse_label
from newsjury_ensemble.exceptions import InputError


def mark_as_gold(story: Story, label: str, reason: str = "", *, practice: bool = False) -> str:
    """Make `story` a gold or `practice` story, outside quotas and leaderboards. Return a message for the admin."""
    _save_gold_label(story, label, reason, practice=practice)
    finish_revision(story.project)
    return f"The story {story.key} is now a {'practice' if practice else 'gold'} story."


def unmark_gold(story: Story) -> str:
    """Return `story` to the quotas and leaderboards, and count its gold votes where quotas allow. Return a message."""
    project, gold_votes = story.project, story.votes.filter(status=Vote.Status.GOLD)
    with transaction.atomic():
        gold_leases = story.leases.filter(gold=True)
        for voter_id in gold_leases.order_by("voter").values_list("voter", flat=True):
            lock_row(Voter, voter_id)
        if not Gold.objects.filter(story=story).delete()[0]:
            raise InputError(f"The story {story.key} is neither gold nor practice.")
        # A gold lease reserves no quota slot. A vote on an expired lease reserves one when it arrives.
        gold_leases.filter(state=Lease.State.HELD).update(state=Lease.State.EXPIRED)
        gold_leases.update(gold=False)
        gold_votes.filter(voted_at__gt=F("story__decision_at")).update(status=Vote.Status.LATE)
        gold_votes.filter(guideline__is_pilot=True).update(status=Vote.Status.PILOT)
        gold_votes.filter(voter__excluded=True).update(status=Vote.Status.EXCLUDED)
        vote_ids = list(gold_votes.values_list("pk", flat=True))
        gold_votes.update(status=Vote.Status.SURPLUS)
        quotas.invalidate_quotas(project, story.pk, story.pk)
    # A forecast in the ledger was made without these votes.
    is_closed = story.decision_at is not None and story.decision_at <= timezone.now()
    votes = Vote.objects.filter(pk__in=vote_ids, status=Vote.Status.SURPLUS)
    restored_count = restore_votes(project, votes) if vote_ids and not is_closed else 0
    finish_revision(project)
    return f"The story {story.key} is an ordinary story again. Gold votes that now count: {restored_count:,}."


def _save_gold_label(story: Story, label: str, reason: str, *, practice: bool) -> None:
    values = {"label": parse_label(story.project, label), "reason": reason, "practice": practice}
    if not practice and Gold.objects.filter(story=story, practice=True).exists():
        raise InputError("People have been shown this story's answer, so it cannot check them.")
    with transaction.atomic():
        Gold.objects.update_or_create(story=story, defaults=values)
        quotas.invalidate_quotas(story.project, story.pk, story.pk)


@transaction.atomic
def create_gold_story(
    project: Project, headline: str, text: str, symbol: str, label: str, reason: str, *, practice: bool, key: str = ""
) -> Story:
    """Create and return a gold or `practice` story that is not part of the imported corpus."""
    if not (headline or text):
        raise InputError("Give the story a headline or a text.")
    if Story.objects.filter(project=project, key=key).exists():
        raise InputError.for_field("key", "the project has a story with this id.")
    fields = {"key": key or secrets.token_hex(8), "headline": headline, "text": text, "symbol": symbol}
    story = Story.objects.create(project=project, position=UNDATED_POSITION, **fields)
    _save_gold_label(story, label, reason, practice=practice)
    finish_revision(project, affects_results=False)
    return story

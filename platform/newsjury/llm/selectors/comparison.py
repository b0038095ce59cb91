"""The replies of a model voter's versions beside people's votes, on the same stories."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from django.db.models import Exists, OuterRef

from newsjury.llm.models import Reply, VoterVersion
from newsjury.llm.selectors.stories import get_comparable_stories, get_current_replies, get_people_votes
from newsjury.llm.selectors.versions import get_versions
from newsjury_annotation.models import Project, Story

MAX_COMPARED_STORIES = 2000


@dataclass(frozen=True)
class StoryComparison:
    """One version's `reply` to `story`, and people's vote counts by label."""

    story: Story
    reply: Reply
    answer: str
    """The current label or the score, or "" for an abstention."""
    people_counts: Counter[str]
    agrees: bool | None
    """None for an abstention, or if people have no single most frequent label."""

    @property
    def people_summary(self) -> str:
        return ", ".join(f"{label} ({count})" for label, count in self.people_counts.most_common())


@dataclass(frozen=True)
class VersionComparison:
    """The results of `version` on the stories that all compared versions replied to and that people decided."""

    version: VoterVersion
    story_count: int
    agreement_count: int
    abstention_count: int


def _count_people_votes(project: Project, story_ids: list[int]) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    votes = get_people_votes(project).filter(story__in=story_ids).order_by("label")
    for story_id, label in votes.values_list("story", "label"):
        counts[story_id][label] += 1
    return counts


def _find_majority(counts: Counter[str]) -> str | None:
    ranked = counts.most_common(2)
    return ranked[0][0] if len(ranked) == 1 or (ranked and ranked[0][1] > ranked[1][1]) else None


def _agrees_with(version: VoterVersion, reply: Reply, majority: str, positive_label: str | None) -> bool:
    if reply.score is not None:
        return (reply.score > 0) == (majority == positive_label)
    return version.translate_label(reply.label) == majority


def format_answer(version: VoterVersion, reply: Reply) -> str:
    """Return the current label or the score in `reply` of `version`, or "" for an abstention."""
    return version.translate_label(reply.label) if reply.score is None else f"{reply.score:g}"


def compare_sample(version: VoterVersion) -> list[StoryComparison]:
    """Return the stories of the latest trial of `version`: disagreements first, then abstentions."""
    project, positive_label = version.project, version.project.settings.positive_label
    stories = get_comparable_stories(project).filter(pk__in=version.sample_story_ids).in_bulk()
    counts, rows = _count_people_votes(project, list(stories)), []
    for reply in version.replies.filter(story__in=list(stories)).order_by("story"):
        majority = None if reply.abstention else _find_majority(counts[reply.story_id])
        agrees = _agrees_with(version, reply, majority, positive_label) if majority else None
        answer = format_answer(version, reply)
        rows.append(StoryComparison(stories[reply.story_id], reply, answer, counts[reply.story_id], agrees))
    return sorted(rows, key=lambda row: (row.agrees is not False, bool(row.answer)))


def describe_sample(rows: list[StoryComparison]) -> str:
    """Return the result of a trial with `rows` in a sentence or two."""
    agreements = [row.agrees for row in rows if row.agrees is not None]
    abstention_count = sum(not row.answer for row in rows)
    if abstention_count == len(rows):
        return f"It abstained on all {len(rows)} stories."
    text = f"It agrees with people's majority on {sum(agreements)} of {len(agreements)} stories."
    if not agreements:
        text = f"It answered {len(rows) - abstention_count} stories, on which people have no majority to compare with."
    return f"{text} Abstentions: {abstention_count}." if abstention_count else text


def compare_versions(version: VoterVersion) -> list[VersionComparison]:
    """Compare the versions of the same name as `version` that have replies, on up to `MAX_COMPARED_STORIES` stories."""
    project, positive_label = version.project, version.project.settings.positive_label
    versions = [row for row in get_versions(project).filter(name=version.name) if get_current_replies(row).exists()]
    if not versions:
        return []
    stories = get_comparable_stories(project).filter(Exists(get_people_votes(project).filter(story=OuterRef("pk"))))
    for row in versions:
        stories = stories.filter(pk__in=get_current_replies(row).values("story"))
    counts = _count_people_votes(
        project, list(stories.order_by("pk").values_list("pk", flat=True)[:MAX_COMPARED_STORIES])
    )
    majorities = {pk: majority for pk, labels in counts.items() if (majority := _find_majority(labels))}
    comparisons = []
    for row in versions:
        replies = list(
            row.replies.filter(story__in=list(majorities), abstention="").defer("rationale", "probabilities")
        )
        agreement_count = sum(_agrees_with(row, reply, majorities[reply.story_id], positive_label) for reply in replies)
        comparisons.append(VersionComparison(row, len(majorities), agreement_count, len(majorities) - len(replies)))
    return comparisons

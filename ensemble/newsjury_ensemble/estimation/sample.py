"""The sample table, which records each story's chance of being drawn, and people's labels of the stories.

The table has a row for every story that could be drawn: `story` (its id), `chance` (its inclusion probability over all
waves) and `wave` (in which it was drawn, or 0). Where the optional `is_label_outdated` is true, the story counts as
unlabelled.
"""

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.arrays import TIE_TOLERANCE, Flags, Floats, Ints
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.estimation.groups import CHANCE_HEADING, SAMPLED_HEADING, find_file_column
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables.arrow import find_indexes

_COMPLETE_FRACTION = 0.8
_FLAG_BY_TEXT = dict.fromkeys(("yes", "y", "true", "1", "1.0"), True)
_FLAG_BY_TEXT |= dict.fromkeys(("no", "n", "false", "0", "0.0", ""), False)


def create_sample(story_ids: "pd.Series[str]", chances: Floats, waves: Ints) -> pd.DataFrame:
    """Return the sample table of the stories `story_ids` with their `chances` and `waves`."""
    return pd.DataFrame({"story": story_ids.array, "chance": chances, "wave": waves})


def create_empty_sample() -> pd.DataFrame:
    """Return the sample table before the first wave."""
    return create_sample(pd.Series([], dtype="str"), np.empty(0), np.empty(0, np.int64))


def align_sample(sample: pd.DataFrame, story_ids: "pd.Series[str]") -> tuple[Floats, Ints]:
    """Return the chance and the wave in `sample` of each of `story_ids`. A story without a row has 0 for both."""
    chances, waves = sample["chance"].to_numpy(np.float64), sample["wave"].to_numpy(np.int64)
    if not ((chances >= 0) & (chances <= 1) & ((chances > 0) | (waves == 0))).all():
        raise InputError("Every chance in the sample must be between 0 and 1, and above 0 for a drawn story.")
    if sample["story"].array.equals(story_ids.array):
        return chances, waves
    if (is_repeated := sample["story"].duplicated()).any():
        raise InputError(f"The sample lists the story {sample['story'][is_repeated].iloc[0]!r} twice.")
    rows = find_indexes(story_ids, sample["story"].astype("str"))
    return np.append(chances, 0)[rows], np.append(waves, 0)[rows]


def compute_people_labels(evidence: Evidence) -> Floats:
    """Return each story's one-hot label, or a row of NaN: its outcome or ruling, else the majority of its people.

    Tied labels share the story equally. Programs and excluded voters are ignored. So are scores: their neutral point
    may be the voter's median, which would give every corpus a share of one half.
    """
    votes = evidence.votes
    votes = votes.take(np.flatnonzero(~votes.is_program & ~votes.is_excluded & ~votes.is_score))
    rows, vote_rows = np.unique(votes.story, return_inverse=True)
    means, _ = average_votes(vote_rows, votes.probabilities, len(rows))
    is_maximum = means >= means.max(axis=1, keepdims=True) - TIE_TOLERANCE
    labels = np.full((votes.story_count, means.shape[1]), np.nan)
    labels[rows] = is_maximum / is_maximum.sum(axis=1, keepdims=True)
    if target := evidence.targets.get(LABEL_TARGET):
        rows = np.flatnonzero(target.training_labels != NO_LABEL)
        labels[rows] = np.eye(labels.shape[1])[target.training_labels[rows]]
    return labels


def build_uniform_sample(evidence: Evidence) -> pd.DataFrame:
    """Return the sample table for `evidence` whose labelled stories the user declares to be a random sample.

    A story whose outcome or vote is blank was drawn too. The story column `sampled`, if there is one, marks the drawn
    stories instead, and the story column `sampling_chance` replaces the equal chances.
    """
    stories = evidence.stories
    if column := find_file_column(stories, SAMPLED_HEADING):
        is_drawn = _parse_flags(stories, column)
    else:
        _reject_unmarked_programs(evidence)
        is_drawn = ~np.isnan(compute_people_labels(evidence)[:, 0])
        if evidence.unanswered_stories:
            is_listed = is_drawn | stories["id"].isin(evidence.unanswered_stories).to_numpy()
            # A file that lists the whole corpus is blank wherever a story was not drawn.
            is_drawn = is_drawn if is_listed.all() else is_listed
    chances = np.full(len(stories), is_drawn.mean())
    if column := find_file_column(stories, CHANCE_HEADING):
        stated = pd.to_numeric(stories[column], errors="coerce").to_numpy(np.float64)
        if (is_invalid := (stated < 0) | (stated > 1) | (is_drawn & ~(stated > 0))).any():
            raise InputError(
                f"stories, column {CHANCE_HEADING}: the story {stories['id'][is_invalid].iloc[0]!r} needs a chance "
                "between 0 and 1, and above 0 if it was drawn."
            )
        chances = np.where(np.isnan(stated), chances, stated)
    return create_sample(stories["id"], chances, is_drawn.astype(np.int64))


def _reject_unmarked_programs(evidence: Evidence) -> None:
    """Raise InputError if a "person" labelled nearly all of `evidence`, beside other labels of a sample of it.

    That voter is probably a program. Counting it as a person would give its biased shares an interval of zero width.
    """
    votes = evidence.votes
    votes = votes.take(np.flatnonzero(~votes.is_program & ~votes.is_excluded & ~votes.is_score))
    is_complete = np.bincount(votes.voter, minlength=len(votes.voters)) >= _COMPLETE_FRACTION * votes.story_count
    other_rows = votes.story[~is_complete[votes.voter]]
    if target := evidence.targets.get(LABEL_TARGET):
        other_rows = np.append(other_rows, np.flatnonzero(target.training_labels != NO_LABEL))
    if is_complete.any() and 0 < len(np.unique(other_rows)) < votes.story_count / 2:
        raise InputError(
            f"votes: {votes.voters[int(is_complete.argmax())]!r} voted on nearly every story, and counts as a person. "
            "If it is a model or a program, add a column kind with the value program. If it is a person, add a story "
            f"column {SAMPLED_HEADING} with yes for every story."
        )


def find_known_sample(evidence: Evidence) -> pd.DataFrame | None:
    """Return the sample of `evidence`, or that of its story column `sampling_chance`. None if no chances are known."""
    if evidence.sample is None and find_file_column(evidence.stories, CHANCE_HEADING):
        return build_uniform_sample(evidence)
    return evidence.sample


def _parse_flags(stories: pd.DataFrame, column: str) -> Flags:
    codes, values = pd.factorize(stories[column])
    texts = [str(value).strip().lower() for value in values]
    if invalid := [text for text in texts if text not in _FLAG_BY_TEXT]:
        raise InputError(f"stories, column {SAMPLED_HEADING}: {invalid[0][:100]!r} is neither yes nor no.")
    return np.array([*(_FLAG_BY_TEXT[text] for text in texts), False])[codes]

"""The data types of a study: sections, pages, one target's standing and one voter's record."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.charts import Chart
from newsjury_ensemble.evidence.target import Target
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import Blocks, build_blocks
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS, MACHINE_KINDS, ScoredPredictions, collect_predictions
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.study.facets import Facets, build_indicator_table
from newsjury_ensemble.study.formatting import Table, to_utc_array
from newsjury_ensemble.voter_names import is_before_cutoff

MAX_TOP_PEOPLE = 8
MAX_TOP_COMPUTED = 24


class WordCloud(TypedDict):
    """A word cloud with its caption."""

    caption: str
    words: list[tuple[str, int]]
    """Each with a size from 1 to 6."""


class Section(TypedDict):
    """One analysis as plain JSON: its finding (`answer`), then charts, then tables."""

    title: str
    answer: str
    """The finding or, if `missing`, the data that it requires."""
    missing: NotRequired[bool]
    method: NotRequired[str]
    quote: NotRequired[str]
    opens: NotRequired[bool]
    """Marks the first of one voter's sections, which represents them in the table of contents."""
    terms: NotRequired[dict[str, str]]
    charts: NotRequired[list[Chart]]
    clouds: NotRequired[list[WordCloud]]
    tables: NotRequired[list[Table]]


class Page(TypedDict):
    """A titled list of sections."""

    key: str
    """URL-safe: `overview`, a target's name, `signals`, `study`, `crowd`, `models`, `corpus` or `voters`."""
    title: str
    sections: list[Section]


def build_placeholder(title: str, requirement: str) -> Section:
    """Return a section named `title` that only states the `requirement` that the data does not meet."""
    return {"title": title, "answer": requirement, "missing": True}


@dataclass(frozen=True)
class Standing:
    """One target of a scored run, with cached intermediate results that its sections share."""

    run: Run
    """With the sealed period already masked."""
    board: pd.DataFrame
    target: Target
    facets: Facets

    @classmethod
    def of(cls, run: Run, board: pd.DataFrame, target: str) -> "Standing":
        """Return the standing of the target named `target` in `run`, whose leaderboard is `board`."""
        run = mask_sealed_period(run)
        return cls(run, board, run.evidence.targets[target], Facets(run.evidence))

    @property
    def settings(self) -> Settings:
        return self.run.evidence.settings

    @property
    def story_count(self) -> int:
        return int(self.answers.is_scored.sum())

    @property
    def has_skill(self) -> bool:
        return bool((self.rows["skill"] == "yes").any())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The target's leaderboard rows, except `before_cutoff_rows`."""
        return self.board[self.board["target"] == self.target.name].drop(index=self.before_cutoff_rows.index)

    @cached_property
    def before_cutoff_rows(self) -> pd.DataFrame:
        """The rows of language models on returns that they may remember. No other analysis uses them."""
        rows = self.board[self.board["target"] == self.target.name]
        return rows.loc[np.array([is_before_cutoff(name) for name in rows["voter"]], dtype=bool)]

    @cached_property
    def answers(self) -> ScoredPredictions:
        return collect_predictions(self.run, self.target.name)

    @cached_property
    def blocks(self) -> Blocks:
        return build_blocks(self.run.evidence, self.target, self.answers.is_scored)

    @cached_property
    def top_rows(self) -> pd.DataFrame:
        """The leaderboard rows to plot: computed voters, and the best people and programs."""
        return _select_top_rows(self.rows[self.rows["n"] > 0])

    @cached_property
    def top_answers(self) -> ScoredPredictions:
        return self.answers.select_names(*self.top_rows["voter"])

    @cached_property
    def active_answers(self) -> ScoredPredictions:
        """The predictions of computed voters and the most active people and programs, not selected by score."""
        rows = self.rows[self.rows["n"] > 0].sort_values(["n", "voter"], ascending=[False, True])
        return self.answers.select_names(*_select_top_rows(rows)["voter"])

    @cached_property
    def weights(self) -> pd.DataFrame:
        """`ensemble`, `expert`, `position`, `weight` and `decision_at`."""
        weights = self.run.weights[self.run.weights["target"] == self.target.name]
        times = self.run.evidence.stories["decision_at"].array
        return weights.assign(decision_at=times.take(weights["position"].to_numpy(np.int64)))

    def get_scored_stories(self) -> pd.DataFrame:
        """Return the story columns that the records of all voters share."""
        stories, rows = self.run.evidence.stories, np.flatnonzero(self.answers.is_scored)
        columns = {
            "position": rows,
            "story": stories["id"].array.take(rows),
            "decision_at": stories["decision_at"].array.take(rows),
            "topics": self.facets.topic_names.array.take(rows),
            "outcome": pd.Categorical.from_codes(self.target.true_labels[rows], pd.Index(self.target.labels)),
            "return": self.target.returns[rows],
        }
        return pd.DataFrame(columns)

    def get_prediction_rows(self, *voters: str) -> pd.DataFrame:
        """Return the scored predictions of `voters` (by default all), sorted by voter and time."""
        preds = self.answers.select_names(*voters) if voters else self.answers
        names = pd.array(preds.voters, dtype="str").take(preds.voter_index)
        labels = pd.Categorical.from_codes(preds.predicted_labels, pd.Index(self.target.labels))
        probabilities = {f"p_{label}": preds.probabilities[:, index] for index, label in enumerate(self.target.labels)}
        sides = {"side": preds.positions.astype(np.int8)} if self.target.is_return else {}
        return pd.DataFrame({"voter": names, "position": preds.story_index, "label": labels, **probabilities, **sides})

    def record(self, *voters: str) -> pd.DataFrame:
        """Return the scored predictions of `voters` (by default all) with their stories, for `voter_sections`."""
        return self.get_prediction_rows(*voters).join(self.get_scored_stories().set_index("position"), on="position")

    def find_best_voter(self, row_mask: "pd.Series[bool]") -> str | None:
        """Return the highest-ranked voter in `row_mask` that has an MCC, or None."""
        return next(iter(self.rows["voter"][row_mask & self.rows["mcc"].notna()]), None)

    @cached_property
    def best_human(self) -> str | None:
        """The best voter that uses only people's votes."""
        rows = self.rows
        if not (rows["kind"] == "person").any():
            return None
        is_aggregate = (rows["kind"] == "group") | rows["voter"].isin(["ew-humans", "dawid-skene"])
        if (rows["kind"] == "program").any():
            votes = self.run.evidence.votes
            mixed_groups = np.unique(votes.group[(np.array(votes.kinds) == "program")[votes.voter]])
            group_voters = [f"group:{votes.groups[group]}" for group in mixed_groups]
            is_aggregate &= ~rows["voter"].isin(["majority", "dawid-skene", *group_voters])
        return self.find_best_voter(is_aggregate) or self.find_best_voter(rows["kind"] == "person")

    @cached_property
    def best_machine(self) -> str | None:
        return self.find_best_voter(self.rows["kind"].isin(MACHINE_KINDS) | (self.rows["voter"] == "ew-machines"))

    @property
    def phrase(self) -> str:
        """The target as an adverbial in a sentence."""
        return f"at {self.target.name}" if self.target.is_return else "on the label"


def _select_top_rows(rows: pd.DataFrame) -> pd.DataFrame:
    is_computed = rows["kind"].isin(COMPUTED_KINDS)
    rank = rows.groupby(is_computed).cumcount()
    return rows[(rank < np.where(is_computed, MAX_TOP_COMPUTED, MAX_TOP_PEOPLE)) | (rows["voter"] == "jury")]


@dataclass(frozen=True)
class ScoredStories:
    """The story columns that the records of all voters share, in time order."""

    labels: tuple[str, ...]
    topic_names: tuple[str, ...]
    position: Ints
    story_id: NDArray[np.object_]
    decision_at: NDArray[np.datetime64]
    true_labels: Ints
    returns: Floats
    topics: Flags
    """Stories by `topic_names`."""

    @classmethod
    def from_frame(cls, rows: pd.DataFrame, labels: Sequence[str]) -> "ScoredStories":
        """Build from the `rows` of `Standing.get_scored_stories` and the target's `labels`."""
        topics = build_indicator_table(rows["topics"])
        return cls(
            tuple(labels),
            tuple(topics.columns),
            rows["position"].to_numpy(np.int64),
            rows["story"].to_numpy(object),
            to_utc_array(rows["decision_at"]),
            pd.Index(labels).get_indexer(pd.Index(rows["outcome"])),
            rows["return"].to_numpy(np.float64),
            topics.to_numpy(),
        )

    def select_positions(self, positions: Ints) -> "ScoredStories":
        """Return the stories at `positions`."""
        rows = np.searchsorted(self.position, positions)
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[2:]})


@dataclass(frozen=True)
class VoterRecord:
    """One voter's scored predictions for one target, as arrays."""

    stories: ScoredStories
    predicted_labels: Ints
    probabilities: Floats
    sides: Ints | None = None
    """On a return target, 1 (long), -1 (short) or 0 (neutral). None in results stored before 0.4.0."""

    @classmethod
    def from_frame(cls, rows: pd.DataFrame) -> "VoterRecord":
        """Build from one voter's `rows` of `Standing.record`."""
        labels = pd.Index([name.removeprefix("p_") for name in rows.columns if name.startswith("p_")])
        stories = ScoredStories.from_frame(rows, list(labels))
        probabilities = rows["p_" + labels].to_numpy(np.float64)
        sides = rows["side"].to_numpy(np.int64) if "side" in rows else None
        return cls(stories, labels.get_indexer(pd.Index(rows["label"])), probabilities, sides)

"""A project's final models as one object, which predicts new stories, explains its votes and can be saved."""

from dataclasses import dataclass, field, replace
from operator import attrgetter

import numpy as np
import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.durations import get_decision_time
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners.averaging import average_forecasts, fit_weights
from newsjury_ensemble.learners.base import ModelVoter, VoterInputs, predict_forecasts
from newsjury_ensemble.learners.inspection import Explanation, build_word_occlusions
from newsjury_ensemble.learners.persistence import StaleModels, VersionedPickleMixin
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.text.corpus import Corpus, Stories, to_story_table

__all__ = ["StaleModels", "TrainedModels"]


@dataclass(frozen=True)
class TrainedModels(VersionedPickleMixin):
    """Fitted voters for new stories. `ModelRun.trained` and `load` return one."""

    FILE_NAME = "TrainedModels.joblib"

    settings: Settings
    voters: dict[tuple[str, str], ModelVoter]
    """By target and leaderboard name."""
    known_until: pd.Timestamp | None
    """The time of the latest story or outcome in training. A vote on a story decided by then is not out of sample."""
    notes: tuple[str, ...] = ()
    likelihoods: dict[tuple[str, str], Floats] = field(default_factory=dict)
    """By the keys of `voters`: the out-of-sample record that sets each one's weight in the ensemble."""

    def __or__(self, other: "TrainedModels") -> "TrainedModels":
        """Return the union of the models of two partial runs on the same evidence."""
        notes, likelihoods = tuple(dict.fromkeys(self.notes + other.notes)), self.likelihoods | other.likelihoods
        return replace(self, voters=self.voters | other.voters, notes=notes, likelihoods=likelihoods)

    def predict_forecasts(self, stories: Stories, prices: pd.DataFrame | None = None) -> dict[str, list[Forecast]]:
        """Return every voter's forecast by target. `stories` are texts, or a table like `Evidence.stories`."""
        voters, by_target = list(self.voters.values()), dict[str, list[Forecast]]()
        forecasts = predict_forecasts(voters, Corpus.from_stories(stories, self.settings, prices))
        for voter, forecast in zip(voters, forecasts, strict=True):
            by_target.setdefault(voter.mapping.target, []).append(forecast)
        return by_target

    def predict(self, stories: Stories, prices: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the votes on `stories`, with the columns `story`, `target`, `voter`, `label` and `p_<label>`.

        On each target, the voter `ensemble` comes first: it is the models' combined answer. `stories` are texts, or a
        table as `backtest` takes it. One that is empty or not English gets no rows. Only the `returns` family needs
        `prices`.
        """
        stories, prices = self._read_tables(stories, prices)
        ids, parts = stories["id"].to_numpy(), []
        for target, forecasts in self.predict_forecasts(stories, prices).items():
            mapping, by_name = (
                self.voters[target, forecasts[0].voter].mapping,
                sorted(forecasts, key=attrgetter("voter")),
            )
            weights = fit_weights([self.likelihoods.get((target, forecast.voter)) for forecast in by_name])
            for forecast in [average_forecasts(by_name, weights, mapping.positive), *forecasts]:
                rows, labels = forecast.is_answered, mapping.labels
                columns = {"label": np.array(labels, dtype=object)[forecast.labels[rows]]}
                columns |= {f"p_{label}": forecast.probabilities[rows, index] for index, label in enumerate(labels)}
                parts.append(pd.DataFrame({"story": ids[rows], "target": target, "voter": forecast.voter, **columns}))
        return pd.concat(parts or [pd.DataFrame(columns=["story", "target", "voter", "label"])], ignore_index=True)

    def explain(self, story: Stories, target: str, voter: str, prices: pd.DataFrame | None = None) -> Explanation:
        """Return the explanation of the vote of `voter` on `target`, for `story`: a text, or a table of one row."""
        if (key := (target, voter)) not in self.voters:
            available = ", ".join(f"{name} on {target_name}" for target_name, name in self.voters) or "none"
            raise InputError(f"There is no trained {voter} for the target {target}. Trained: {available}.")
        return replace(self, voters={key: self.voters[key]}).explain_each(story, target, prices)[voter]

    def explain_each(self, story: Stories, target: str, prices: pd.DataFrame | None = None) -> dict[str, Explanation]:
        """Return `explain` for every voter on `target`, by name. They share the slow extraction of story variants."""
        story, prices = self._read_tables(story, prices)
        corpus = Corpus.from_stories(story, self.settings, prices)
        if len(corpus) != 1:
            raise InputError(f"Give one story to explain, not {len(corpus)}.")
        voters = {name: voter for (target_name, name), voter in self.voters.items() if target_name == target}
        if voters and not corpus.readable[0]:
            raise InputError("Models abstain on this story, because it has no text or is not in English.")
        words, table = build_word_occlusions(corpus)
        corpora = corpus, Corpus.from_stories(table, self.settings, prices)
        original, variants = (VoterInputs(stories, np.flatnonzero(stories.readable)) for stories in corpora)
        return {name: voter.explain(original, words, variants) for name, voter in voters.items()}

    def _read_tables(self, stories: Stories, prices: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return both tables validated. One with a `line` column has already been through `tables.read`."""
        if isinstance(stories, pd.DataFrame) and "line" not in stories:
            stories = tables.read("stories", stories, self.settings)
        if prices is not None and "line" not in prices:
            prices = tables.read("prices", prices, self.settings)
        if prices is not None and len(prices) and isinstance(stories, pd.DataFrame):
            tables.require_story_zone(stories)
        table = to_story_table(stories)
        if "published_at" in table and "decision_at" not in table:
            table["decision_at"] = get_decision_time(table["published_at"], self.settings.delay)
        return table, prices

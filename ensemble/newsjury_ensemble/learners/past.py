"""Reproduces the fit behind a past vote, in order to explain that vote.

An `online` run has dozens of fits per voter, too large to store. Their training rows and tunings are small.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners.base import ModelVoter
from newsjury_ensemble.learners.inspection import Explanation
from newsjury_ensemble.learners.model import Tuning
from newsjury_ensemble.learners.model_selection import FitSpec, Splitter
from newsjury_ensemble.learners.persistence import VersionedPickleMixin
from newsjury_ensemble.learners.results import ModelRun
from newsjury_ensemble.learners.text_model import TextModelVoter
from newsjury_ensemble.learners.trained import TrainedModels
from newsjury_ensemble.learners.training import Trainer
from newsjury_ensemble.learners.training_tasks import TrainingTask
from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.text.corpus import Corpus


class PastVote(NamedTuple):
    """The explanation of one out-of-sample vote."""

    explanation: Explanation
    training_story_count: int
    """The size of the fit's training set; 0 for a pretrained voter."""


@dataclass(frozen=True)
class PastFits(VersionedPickleMixin):
    """The data needed to reproduce any fit of a run."""

    FILE_NAME = "PastFits.joblib"

    evidence: Evidence
    tasks: list[TrainingTask]
    tunings: dict[tuple[str, str], dict[int, Tuning]]
    pretrained: list[ModelVoter]

    @classmethod
    def of(cls, run: ModelRun) -> "PastFits":
        """Return the data that reproduces the fits of `run`. It holds no votes and no voter names."""
        evidence = run.evidence
        votes = replace(evidence.votes.take(np.empty(0, np.int64)), voters=(), kinds=())
        prices = evidence.prices if "returns" in evidence.settings.families else evidence.prices[:0]
        outcomes, unresolved = evidence.outcomes[:0], evidence.unresolved[:0]
        evidence = replace(evidence, votes=votes, prices=prices, outcomes=outcomes, unresolved=unresolved)
        tasks, predictions = (run.trainer.tasks, run.trainer.predictions) if run.trainer else ([], {})
        tunings = {key: record.tunings for key, record in predictions.items()}
        return cls(evidence, tasks, tunings, run.fit_voters(run.forecasts, is_pretrained=True))

    def explain(self, story: str, target: str, progress: Progress = null_progress) -> dict[str, PastVote]:
        """Return each model's vote on `target` for the story with the id `story`, by name. Costs one fit of each."""
        evidence = self.evidence
        if not len(rows := np.flatnonzero(evidence.stories["id"] == story)):
            raise InputError(f"This run has no story {story}.")
        if target not in evidence.targets:
            raise InputError(f"This run has no target {target}. It has: {', '.join(evidence.targets)}.")
        row, splitter = int(rows[0]), Splitter(evidence, self._build_corpus(evidence.stories))
        voters = self._refit_voters(splitter, row, target, scale_progress(progress, 0, 0.8))
        if splitter.corpus.readable[row] and evidence.is_scored[row]:
            voters |= {f"model:{voter.name}": (voter, 0) for voter in self.pretrained if voter.mapping.target == target}
        models = TrainedModels(evidence.settings, {(target, name): voter for name, (voter, _) in voters.items()}, None)
        table, prices = evidence.stories.iloc[[row]].assign(line=0), evidence.prices.assign(line=0)
        progress(0.8, "Taking words and features away")
        explanations = models.explain_each(table, target, prices)
        return {name: PastVote(explanation, voters[name][1]) for name, explanation in explanations.items()}

    def _build_corpus(self, stories: pd.DataFrame) -> Corpus:
        return Corpus.from_stories(stories, self.evidence.settings, self.evidence.prices)

    def _refit_voters(
        self, splitter: Splitter, row: int, target: str, progress: Progress
    ) -> dict[str, tuple[ModelVoter, int]]:
        """Return the voters as they were fitted for the story `row`, each with the size of its training set."""
        fits: list[FitSpec] = []
        for task in self.tasks:
            learners = {voter: kind for voter, kind in task.learners.items() if (task.name, voter) in self.tunings}
            if mappings := tuple(mapping for mapping in task.mappings if learners and mapping.target == target):
                planned = splitter.plan_fits(replace(task, learners=learners, mappings=mappings))
                fits += [fit for fit in planned if row in fit.test]
        if not fits:
            return {}
        if splitter.is_chronological:
            # The fits use no later story, so features need not be extracted for those.
            splitter = replace(splitter, corpus=self._build_corpus(self.evidence.stories[: row + 1]))
        trainer, voters = Trainer(splitter, fixed_tunings=self.tunings), dict[str, tuple[ModelVoter, int]]()
        splitter.corpus.extract_features(scale_progress(progress, 0, 0.5))
        for position in dict.fromkeys(fit.position for fit in fits):
            group = [fit for fit in fits if fit.position == position]
            for fitted in trainer.fit(group, scale_progress(progress, 0.5, 1)):
                voters[f"model:{fitted.voter}"] = TextModelVoter.from_fitted(fitted)[0], len(fitted.fit.train)
        return voters

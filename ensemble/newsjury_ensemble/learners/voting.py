"""Collects the out-of-sample forecasts of all model voters, with notes on abstentions and constant votes."""

from dataclasses import replace

import numpy as np

from newsjury_ensemble.learners.fit_cache import FitCache
from newsjury_ensemble.learners.model_selection import Splitter
from newsjury_ensemble.learners.results import ModelRun
from newsjury_ensemble.learners.training import Trainer
from newsjury_ensemble.learners.training_tasks import InferredLabels
from newsjury_ensemble.parallel import Executor
from newsjury_ensemble.progress import Progress
from newsjury_ensemble.text.corpus import Corpus


def run_voters(
    run: ModelRun,
    executor: Executor | None,
    progress: Progress,
    fit_cache: FitCache | None,
    inferred_labels: InferredLabels | None,
) -> ModelRun:
    """Return the empty `run` with the forecasts of its `voter_names`, and with the trainer that made them."""
    evidence = run.evidence
    corpus = Corpus.from_stories(evidence.stories, evidence.settings, evidence.prices)
    trainer = Trainer(Splitter(evidence, corpus), executor, fit_cache, notes=_describe_unreadable_stories(corpus))
    trainer.inferred_labels = inferred_labels
    targets = [evidence.targets[name] for name in run.forecasts]
    for voter_type, models in run.iter_voter_types() if corpus.readable.any() else ():
        for target, forecast in voter_type.load_class().predict_out_of_sample(trainer, models, targets, progress):
            run.forecasts[target].append(forecast)
    if evidence.settings.mode != "live":  # A live leaderboard scores other votes than these.
        trainer.notes += _describe_constant_voters(run)
    return replace(run, notes=list(dict.fromkeys(trainer.notes)), trainer=trainer)


def _describe_unreadable_stories(corpus: Corpus) -> list[str]:
    reasons = {"have no text": corpus.is_empty, "do not look like English (see --no-english-only)": corpus.is_foreign}
    return [
        f"The text models abstain on stories that {reason}: {count:,} of {len(corpus):,}."
        for reason, stories in reasons.items()
        if (count := np.count_nonzero(stories & ~corpus.readable))
    ]


def _describe_constant_voters(run: ModelRun) -> list[str]:
    constant_voters = {}
    for target, forecasts in run.forecasts.items():
        predicted_labels = {forecast.voter: forecast.labels[forecast.is_answered] for forecast in forecasts}
        if voters := [voter for voter, labels in predicted_labels.items() if len(labels) > 1 and not np.ptp(labels)]:
            constant_voters[target] = ", ".join(voters)
    details = "; ".join(f"on {target}, {voters}" for target, voters in constant_voters.items())
    note = (
        f"Some models gave every story one label, which leaves their MCC blank ({details}). A model that finds little "
        "in the text answers near the base rate every time, so its votes show no skill. AUC and Brier still score its "
        "probabilities."
    )
    return [note] if constant_voters else []

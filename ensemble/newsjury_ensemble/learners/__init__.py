"""Models as voters. The entry point is `vote_models`; scikit-learn and spaCy are imported on first use."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners.registry import list_model_voters
from newsjury_ensemble.learners.results import ModelRun, SplitPredictions
from newsjury_ensemble.learners.training_tasks import InferredLabels
from newsjury_ensemble.parallel import Executor, LocalExecutor
from newsjury_ensemble.progress import Progress, null_progress, scale_progress

if TYPE_CHECKING:
    from newsjury_ensemble.learners.fit_cache import FitCache

__all__ = ["ModelRun", "SplitPredictions", "list_model_voters", "vote_feature_families", "vote_models"]

_PAPER_FAMILIES = ("bow", "affect", "pos", "lsa", "lda", "frames", "bow+frames+affect")
_NON_TEXT_FAMILIES = {"columns", "categories", "returns"}


def vote_models(
    evidence: Evidence,
    progress: Progress = null_progress,
    targets: Collection[str] | None = None,
    voters: Collection[str] | None = None,
    workers: Executor | int | None = None,
    memory: "FitCache | None" = None,
    inferred_labels: InferredLabels | None = None,
) -> ModelRun:
    """Return every model's out-of-sample forecasts for every target of `evidence`.

    Naming some `targets` or `voters` gives exactly that part of the whole run. `workers` is an executor or a number of
    local processes, for feature extraction and fitting; by default, processes start only if much text is uncached.
    `memory` is an earlier run's `trainer.fit_cache`. Neither changes a result. With `inferred_labels`, a run that has
    `model:panel` also has `model:final`, which learns them.
    """
    settings = evidence.settings
    return_targets = [name for name, target in evidence.targets.items() if target.is_return]
    if return_targets and settings.protocol in ("cv", "textbook"):
        raise InputError(
            f"The protocol {settings.protocol} trains on later stories, so it cannot score a return "
            f"({', '.join(return_targets)}). Use --protocol online or holdout, or leave out the prices and horizons."
        )
    run = ModelRun(evidence, {name: [] for name in _select_names(list(evidence.targets), targets, "target")})
    requested = voters and [voter.removeprefix("model:") for voter in voters]
    if not (voter_names := _select_names(list_model_voters(settings), requested, "model")):
        return run
    has_text = evidence.stories[["headline", "text"]].ne("").any(axis=None)
    if not has_text and not set(settings.families) <= _NON_TEXT_FAMILIES:
        return replace(run, notes=["The stories have no text, so the text models abstain."])
    from newsjury_ensemble.learners.voting import run_voters

    executor = LocalExecutor(workers) if isinstance(workers, int) else workers
    return run_voters(replace(run, voter_names=voter_names), executor, progress, memory, inferred_labels)


def vote_feature_families(
    evidence: Evidence, families: Iterable[str] | None = None, learner: str = "svm", progress: Progress = null_progress
) -> dict[str, ModelRun]:
    """Return a run of `learner` for each of `families`, such as `bow` or `bow+affect`; by default the paper's."""
    names, runs = list(families or _PAPER_FAMILIES), {}
    for index, name in enumerate(names):
        settings = evidence.settings.with_overrides(features=name, models=learner)
        step = scale_progress(progress, index / len(names), (index + 1) / len(names))
        runs[name] = vote_models(replace(evidence, settings=settings), step, voters=[learner])
    return runs


def _select_names(available: list[str], requested: Collection[str] | None, kind: str) -> list[str]:
    if unknown := [name for name in requested or () if name not in available]:
        raise InputError(f"This run has no {kind} {unknown[0]}. It has: {', '.join(available) or 'none'}.")
    return [name for name in available if requested is None or name in requested]

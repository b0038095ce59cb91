"""Learners. Each is a module of this package that defines `LEARNER`, and a name in `settings.models.LEARNERS`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.learners.datasets import TrainingSet, View


def predict_margins(estimator: Any, inputs: Any) -> Floats:
    """Return the decision function of `estimator` on `inputs`, with one column per class."""
    margins = np.asarray(estimator.decision_function(inputs), dtype=np.float64)
    return np.column_stack([-margins / 2, margins / 2]) if margins.ndim == 1 else margins


def predict_smoothed_log_proba(estimator: Any, inputs: Any) -> Floats:
    """Return the smoothed log probabilities of `estimator` on `inputs`."""
    # Smoothing keeps the scores of a pure leaf finite.
    return np.asarray(np.log(estimator.predict_proba(inputs) + 0.02))


@dataclass(frozen=True)
class Learner:
    """How to build, tune and score one kind of scikit-learn classifier."""

    build: Callable[[TrainingSet], Any]
    """Returns an unfitted scikit-learn classifier configured for the training set."""
    view: View
    param_name: str
    param_grid: tuple[float, ...]
    """The values of `param_name` that grid search tries, the most regularised first."""
    predict_scores: Callable[[Any, Any], Floats] = predict_margins
    """Returns scores of shape (stories, estimator classes); higher is more probable."""
    prior_slope: float = 1.0
    """The prior of the calibration slope, which converts scores to log-odds."""
    uses_global_rng: bool = False
    """Whether it uses a process-wide random generator, as liblinear does, so that two fits must not overlap."""


def load_learner(name: str) -> Learner:
    """Import and return the learner called `name`."""
    learner: Learner = import_module(f"{__name__}.{name.replace('-', '_')}").LEARNER
    return learner

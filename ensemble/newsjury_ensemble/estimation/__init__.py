"""Estimates of label shares: a machine predicts every story, and people's labels on a random sample correct it."""

from newsjury_ensemble.estimation.chart import render_chart
from newsjury_ensemble.estimation.design import Goal, Plan, draw_wave, plan_sample
from newsjury_ensemble.estimation.estimator import SHARE_COLUMNS, Estimator, fit_estimator
from newsjury_ensemble.estimation.groups import list_grouping_columns
from newsjury_ensemble.estimation.reading import estimate_shares, read_estimator
from newsjury_ensemble.estimation.sample import build_uniform_sample, create_empty_sample
from newsjury_ensemble.estimation.summaries import describe_answer, describe_methods

__all__ = [
    "SHARE_COLUMNS",
    "Estimator",
    "Goal",
    "Plan",
    "build_uniform_sample",
    "create_empty_sample",
    "describe_answer",
    "describe_methods",
    "draw_wave",
    "estimate_shares",
    "fit_estimator",
    "list_grouping_columns",
    "plan_sample",
    "read_estimator",
    "render_chart",
]

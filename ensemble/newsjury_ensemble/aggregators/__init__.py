"""Online vote aggregators with one interface: `predict`, then `learn`."""

from newsjury_ensemble.aggregators.base import Aggregator, Prediction, VoteContribution
from newsjury_ensemble.aggregators.best_crowd import BestCrowd
from newsjury_ensemble.aggregators.contributions import contributions
from newsjury_ensemble.aggregators.dawid_skene import DawidSkene, consensus
from newsjury_ensemble.aggregators.exponential_weights import ExponentialWeights
from newsjury_ensemble.aggregators.jury import Jury
from newsjury_ensemble.aggregators.majority import Majority
from newsjury_ensemble.aggregators.panel import Panel, VoterForecast, warm_up
from newsjury_ensemble.aggregators.persistence import load, save
from newsjury_ensemble.aggregators.replay import ReplayResult, combine, combine_targets, explain
from newsjury_ensemble.aggregators.votes import Vote

AGGREGATORS = {
    "majority": Majority,
    "best-crowd": BestCrowd,
    "dawid-skene": DawidSkene,
    "ew": ExponentialWeights,
    "jury": Jury,
}

__all__ = [
    "AGGREGATORS",
    "Aggregator",
    "BestCrowd",
    "DawidSkene",
    "ExponentialWeights",
    "Jury",
    "Majority",
    "Panel",
    "Prediction",
    "ReplayResult",
    "Vote",
    "VoteContribution",
    "VoterForecast",
    "combine",
    "combine_targets",
    "consensus",
    "contributions",
    "explain",
    "load",
    "save",
    "warm_up",
]

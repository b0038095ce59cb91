"""A voter's signal page. The training stores the arrays that it needs, and the page is computed on request."""

from typing import Any

from newsjury.forecasting import artifacts, signal_records
from newsjury.forecasting.models import Training
from newsjury_ensemble import report
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.scoring.ranking import count_tests
from newsjury_ensemble.signals.analysis import SignalAnalysis
from newsjury_ensemble.signals.daily_prices import DailyPrices
from newsjury_ensemble.signals.data import StoryReturns, TargetReturns
from newsjury_ensemble.signals.values import SignalSet
from newsjury_ensemble.signals.windows import PricePath
from newsjury_ensemble.study.sections.signal import SignalPage


def render_signal_page(training: Training, name: str, target: str, cost: float) -> dict[str, Any]:
    """Return the template context of voter `name` on the return `target` at trade `cost`.

    An empty `target` selects one on which the voter has skill, else the one with most of its predictions. Raises
    `InputError` if there is no such voter or target.
    """
    signal_records.require_records(training)
    leaderboard, targets = artifacts.load_table(training, "leaderboard"), signal_records.list_targets(training)
    rows = leaderboard[(leaderboard["voter"] == name) & leaderboard["target"].isin(targets)]
    matches = (
        rows[rows["target"] == target] if target else rows.sort_values(["skill", "n"], ascending=False, kind="stable")
    )
    if matches.empty:
        raise InputError(f"The latest results have no voter {name[:100]} on that return target.")
    scores = {str(column): value for column, value in matches.to_dict("records")[0].items()}
    target = scores["target"]
    analysis = SignalAnalysis(
        signal_records.load_record(training, SignalSet, target).get_signal(name),
        scores,
        count_tests(leaderboard),
        signal_records.load_record(training, DailyPrices),
        {key: signal_records.load_record(training, TargetReturns, key) for key in targets},
        signal_records.load_record(training, StoryReturns, target),
        signal_records.load_record(training, PricePath, target),
    )
    sections = SignalPage(analysis, signal_records.get_settings(training).with_overrides(cost=cost)).build_sections()
    return {"targets": rows["target"].tolist(), "target": target, "body": report.fragment(sections)}

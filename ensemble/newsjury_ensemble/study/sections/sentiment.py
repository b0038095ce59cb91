"""The sentiment index: the daily fraction of positive stories, compared with a price series."""

from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.estimation import fit_estimator
from newsjury_ensemble.estimation.groups import group_stories
from newsjury_ensemble.estimation.sample import find_known_sample
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.periods import MAX_PERIODS, name_finest_periods, name_periods
from newsjury_ensemble.predictions import argmax_rows
from newsjury_ensemble.run import Run
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.scoring.blocks import to_local_days
from newsjury_ensemble.scoring.inference import ALPHA, adjust_holm
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.study.base import Section, build_placeholder
from newsjury_ensemble.study.facets import assign_period_names
from newsjury_ensemble.study.formatting import build_table, format_count
from newsjury_ensemble.text.preprocessing import get_story_texts

LAGS = range(-5, 6)
MIN_DAYS = 15
_MAX_VADER_STORIES = 10_000
_PREFIX_LENGTH = 160
_VADER_POSITIVE = 0.05
MIN_PERIOD_LABELS = 30
"""The index is corrected by periods that have about this many people's labels, or more."""


def compute_daily_closes(prices: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return, per day of `prices`, the time of the last price (`closed_at`) and the equally weighted `return`."""
    is_daily = prices["series"] == "daily"
    bars = (prices[is_daily] if is_daily.any() else prices).sort_values("timestamp", kind="stable")
    is_adjusted = bars["adj_close"].notna().groupby(bars["symbol"]).transform("any")
    bars = bars.assign(price=bars["adj_close"].where(is_adjusted, bars["close"]))
    bars["day"] = to_local_days(bars["timestamp"], timezone)
    closes = bars.dropna(subset="price").drop_duplicates(["symbol", "day"], keep="last")
    closes = closes.assign(change=closes.groupby("symbol")["price"].pct_change())
    return closes.groupby("day").agg(closed_at=("timestamp", "max"), **{"return": ("change", "mean")}).reset_index()


def compute_daily_index(
    days: pd.DataFrame, decision_times: "pd.Series[pd.Timestamp]", is_positive: "pd.Series[Any]"
) -> pd.DataFrame:
    """Return `days` with the rate of `is_positive`. A story counts for the first close from its decision time."""
    day = pd.Index(days["closed_at"]).searchsorted(pd.Index(decision_times))
    is_in_range = (day > 0) & (day < len(days))
    fractions = is_positive[is_in_range].groupby(day[is_in_range]).agg(stories="size", positive_share="mean")
    fractions["positive_share"] = fractions["positive_share"].clip(0, 1)
    index = days.join(fractions).assign(price=100 * (1 + days["return"].fillna(0)).cumprod())
    return index.fillna({"stories": 0}).astype({"stories": int})


def compute_lagged_correlations(index: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the correlation of the daily `index` with the return `lag` trading days later, overall and per period."""
    from scipy.stats import pearsonr

    rows = []
    covered = index["closed_at"][index["stories"] > 0]
    periods = assign_period_names(covered, timezone, limit=min(len(covered) // MIN_DAYS + 1, 8))
    fractions = index["positive_share"].to_numpy()
    lagged_returns = {lag: index["return"].shift(-lag).to_numpy() for lag in LAGS}
    for period, days in [("all", periods), *periods.groupby(periods, sort=False)]:
        for lag in LAGS:
            pairs = np.column_stack([fractions[days.index], lagged_returns[lag][days.index]])
            pairs = pairs[~np.isnan(pairs).any(axis=1)]
            if len(pairs) >= MIN_DAYS and (np.ptp(pairs, axis=0) > 1e-9).all():
                rows.append((period, lag, len(pairs), *pearsonr(*pairs.T)))
    correlations = pd.DataFrame(rows, columns=["period", "lag", "days", "correlation", "p_value"])
    return correlations.assign(p_adjusted=adjust_holm(correlations["p_value"].to_numpy(float)))


def _classify_stories(run: Run) -> "tuple[str, pd.Series[bool]]":
    """Return the classifier's name, and whether each story that it classified is positive.

    Forecasts of returns are unsuitable: they reflect past returns more than the news. So are forecasts of the label
    that used a vote which `may_recall` a return, since the index is tested against later returns.
    """
    evidence, settings = run.evidence, run.evidence.settings
    has_hindsight = bool(evidence.votes.may_recall.any())
    if has_hindsight and settings.positive_label and not evidence.votes.may_recall.all():
        votes, positive_index = evidence.votes, settings.labels.index(settings.positive_label)
        is_usable = ~votes.may_recall
        means, counts = average_votes(votes.story[is_usable], votes.probabilities[is_usable], votes.story_count)
        classifier = "the majority, without language models' votes from before their knowledge cutoff,"
        return classifier, pd.Series(argmax_rows(means, positive_index) == positive_index)[counts > 0]
    for name, target in () if has_hindsight else evidence.targets.items():
        forecasts = {forecast.voter: forecast for forecast in run.forecasts.get(name, [])}
        has_answers = (target.training_labels != NO_LABEL).any() and not target.is_return
        for voter in ["jury", "majority"] if has_answers else ["majority"]:
            if voter in forecasts and target.positive_index is not None:
                return voter, pd.Series(forecasts[voter].labels == target.positive_index)[forecasts[voter].is_answered]
    from newsjury_ensemble.text.families.lexicon import load_vader  # Slow to import.

    rows = sample_indexes(len(evidence.stories), _MAX_VADER_STORIES, settings.resample_seed)
    texts = pd.Series(get_story_texts(evidence.stories.iloc[rows]), index=rows, dtype="str").str[:_PREFIX_LENGTH]
    is_positive = texts[texts != ""].map(lambda text: load_vader().polarity_scores(text)["compound"] >= _VADER_POSITIVE)
    return f"VADER's word list, on the opening of {len(is_positive):,} stories,", is_positive.astype(bool)


def correct_sentiment(
    evidence: Evidence, is_positive: "pd.Series[bool]"
) -> "tuple[pd.Series[Any], pd.DataFrame | None]":
    """Return `is_positive` shifted so that each period's mean is its estimated share, and the table of those shares.

    Without people's labels on a sample with known chances, `is_positive` is unchanged and there is no table.
    """
    settings, sample = evidence.settings, find_known_sample(evidence)
    if sample is None or settings.positive_label is None or (settings.sealed and get_sealed_mask(evidence).all()):
        return is_positive, None
    estimator = fit_estimator(evidence, sample)
    if estimator.labelled_count < MIN_PERIOD_LABELS:
        return is_positive, None
    times = estimator.stories["decision_at"]
    periods = name_finest_periods(
        times, settings.timezone, min(estimator.labelled_count // MIN_PERIOD_LABELS, MAX_PERIODS)
    )
    names = pd.Series(name_periods(times, settings.timezone, "year") if periods is None else periods).astype("str")
    shares = estimator.estimate_groups(group_stories(names, "period", "by"))
    shares = shares[(shares["label"] == settings.positive_label) & (shares["labelled_count"] > 0)]
    names = names.reindex(is_positive.index)
    counted = is_positive.groupby(names).mean()
    shares = shares.assign(uncorrected=shares["group"].map(counted)).rename(columns={"group": "period"})
    offsets = names.map(shares.set_index("period")["estimate"] - counted).astype(float).fillna(0)
    columns = ["period", "estimate", "low", "high", "uncorrected", "story_count", "labelled_count"]
    return is_positive + offsets, shares[columns].reset_index(drop=True)


def build_sentiment_section(run: Run) -> Section:
    """Return the section on the sentiment index of `run` and its lagged correlation with returns."""
    title, evidence = "Sentiment index", run.evidence
    settings, decision_times = evidence.settings, evidence.stories["decision_at"]
    symbol = settings.index_symbol or settings.benchmark
    prices = evidence.prices[evidence.prices["symbol"].str.upper() == symbol.upper()] if symbol else evidence.prices
    if prices.empty or decision_times.isna().all():
        return build_placeholder(title, f"This needs stories with times, and prices{f' for {symbol}' * bool(symbol)}.")
    classifier, is_positive = _classify_stories(run)
    is_positive = is_positive[decision_times[is_positive.index].notna()]
    is_positive, corrected_shares = correct_sentiment(evidence, is_positive)
    closes = compute_daily_closes(prices, settings.timezone)
    index = compute_daily_index(closes, decision_times[is_positive.index], is_positive)
    covered = index.index[index["stories"] > 0]
    if len(covered) < MIN_DAYS or (correlations := compute_lagged_correlations(index, settings.timezone)).empty:
        return build_placeholder(
            title, f"This needs {MIN_DAYS} trading days with prices and varied answers; there are {len(covered)}."
        )
    index, series = index.loc[covered[0] : covered[-1]], symbol or "all symbols, equally weighted"
    significant = correlations[(correlations["period"] == "all") & (correlations["p_adjusted"] <= ALPHA)]
    predictive = significant[significant["lag"] > 0]
    answer = f"Over {format_count(len(covered), 'trading day')}, the share of positive stories "
    if len(predictive):
        answer += f"correlates with the return {format_count(predictive['lag'].iloc[0], 'day')} later "
        answer += f"(r = {predictive['correlation'].iloc[0]:.2f})."
    else:
        answer += "shows no link with later returns."
        answer += " It does move with the same or earlier days'." * bool(len(significant))
    smoothed = index["positive_share"].rolling(window := max(len(index) // 60, 1), min_periods=1).mean()
    curves = [
        charts.Line("Positive stories", index["day"], 100 * smoothed),
        charts.Line("Price", index["day"], index["price"], is_secondary=True),
    ]
    grid = correlations.pivot(index="lag", columns="period", values="correlation")[correlations["period"].unique()]
    caption = f"The share of positive stories{f' ({window}-day mean)' * (window > 1)}, and the price of {series}"
    section: Section = {
        "title": title,
        "answer": answer,
        "charts": [
            charts.plot_lines(caption, curves, "Day", "Positive stories (%)", "Price (start = 100)"),
            charts.plot_heatmap("Correlation with the return that many trading days later", grid, y_title="Lag"),
        ],
        "tables": [
            build_table("Lagged correlations", correlations, folded=True),
            build_table("Daily index", index.drop(columns="day"), folded=True),
        ],
        "method": f"A story is positive when {classifier} says so. It counts for the first "
        "close at or after it. Pearson's tests are corrected for all lags and periods.",
    }
    if corrected_shares is not None:
        intervals = 100 * corrected_shares[["estimate", "low", "high"]]
        caption = "The share of positive stories by period, corrected by people, with 95% intervals"
        chart = charts.plot_intervals(
            caption, corrected_shares["period"], "ensemble", intervals, "Positive stories (%)"
        )
        section["charts"].insert(1, chart)
        section["tables"].append(build_table("Corrected shares", corrected_shares, folded=True))
        section["method"] += (
            " Each period's level is corrected by people's labels on a random sample, as in an estimate. That uses "
            "labels from all periods, so the corrected index describes the corpus and is not a forecast."
        )
    return section

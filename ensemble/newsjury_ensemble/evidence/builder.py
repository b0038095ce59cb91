"""Build `Evidence` from validated tables."""

from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.arrays import NO_TIME, Floats, Ints, to_micros
from newsjury_ensemble.durations import LABEL_TARGET, Horizon, get_default_horizons
from newsjury_ensemble.evidence import timeline
from newsjury_ensemble.evidence.base import Evidence, Votes
from newsjury_ensemble.evidence.language_models import find_recallable_votes, get_model_prices
from newsjury_ensemble.evidence.scores import ScoreModel, compute_strengths
from newsjury_ensemble.evidence.target import NEVER, NO_LABEL, Target, is_ignored_return
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.bars import list_series
from newsjury_ensemble.market.calendar import check_exchange
from newsjury_ensemble.market.outcomes import Market
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.project import DEFAULT_LABELS, MAX_LABELS
from newsjury_ensemble.tables.arrow import find_indexes
from newsjury_ensemble.targets import TargetSpec, select_targets
from newsjury_ensemble.votes import FLOAT_TOLERANCE

OUTCOME_COLUMNS = ["story", "target", "label", "return", "known_at", "source"]
# If a story has several outcomes for one target, the earliest source in this tuple wins.
SOURCE_PRIORITY = ("upload", "blind", "prices", "ruling")
_OPPOSITES = {"positive": "non-positive", "non-positive": "positive", "negative": "positive", "yes": "no", "no": "yes"}


def build_evidence(
    stories: pd.DataFrame, votes: pd.DataFrame, prices: pd.DataFrame, outcomes: pd.DataFrame, settings: Settings
) -> Evidence:
    """Sort `stories`, compute their returns from `prices`, and find the first story that may use each outcome."""
    if stories.empty:
        raise InputError("There are no stories. Give a stories file, or a votes file that names them.")
    if settings.exchange:
        check_exchange(settings.exchange)
    tables.check_references(votes, stories["id"])
    tables.check_references(outcomes, stories["id"])
    notes: list[str] = []
    stories, input_index = timeline.sort_stories(stories, settings)
    votes = _select_timely_votes(votes, stories, settings, notes)
    settings = settings.with_overrides(
        labels=settings.labels or find_labels(stories, votes, outcomes, settings),
        horizons=settings.horizons or get_default_horizons(list_series(prices), has_exchange=bool(settings.exchange)),
        mode=settings.mode or "replay",
    )
    if settings.labels[1:] == (settings.positive_label,):
        # Of two labels the positive one comes first, so that the order in which they were named changes no result.
        settings = settings.with_overrides(labels=settings.labels[::-1])
    # The outcomes table is exported, so it lists ties in input order. No forecast depends on its order.
    listed = stories.assign(input_index=input_index)
    if prices.empty and not settings.horizons:
        listed = listed[listed["label"] != ""]  # No other story can have an outcome here.
    listed = listed.sort_values(["decision_at", "input_index"], ignore_index=True)
    market = Market(prices, listed, settings)
    outcomes, unresolved = _merge_outcomes(listed, market, outcomes, settings)
    names = {*outcomes["target"].unique(), *settings.horizons}
    specs = [TargetSpec.from_name(name, settings) for name in select_targets(names, settings.consensus)]
    targets = {spec.name: _build_target(spec, outcomes, stories, settings) for spec in specs}
    if len(votes) and settings.positive_label is None and any(target.is_return for target in targets.values()):
        labels = ", ".join(settings.labels)
        raise InputError(f"Votes forecast a return only if one label means up. Set --positive to one of {labels}.")
    if stories["decision_at"].isna().any() and outcomes["known_at"].notna().any():
        notes.append(
            "Some stories have no time. They come last, and learn only from outcomes that have no known_at or were "
            "known before the last dated story."
        )
    vote_arrays, prices = _build_vote_arrays(votes, stories, settings), market.get_known_prices()
    if vote_arrays.may_recall.any() and any(target.is_return for target in targets.values()):
        notes.append(
            "Language models may remember what followed stories from before their knowledge cutoff (every replayed "
            "story, if it is unknown). On returns, those votes are listed apart, and enter no ensemble: "
            f"{vote_arrays.may_recall.sum():,} of {len(votes):,}."
        )
    arguments = settings, stories, vote_arrays, targets, prices, outcomes, unresolved, input_index, notes
    return Evidence(*arguments, get_model_prices(votes))


def _select_timely_votes(
    votes: pd.DataFrame, stories: pd.DataFrame, settings: Settings, notes: list[str]
) -> pd.DataFrame:
    """Return the votes that count under `settings.mode`, sorted by a new `story_index` column."""
    story_index = find_indexes(votes["story"], stories["id"])
    decision_times = to_micros(stories["decision_at"])[story_index]
    is_late = (decision_times != NO_TIME) & (to_micros(votes["voted_at"]) > decision_times)
    if is_late.any() and settings.mode is None:
        raise InputError(
            f"{votes.attrs.get('name', 'votes')}, line {votes['line'][is_late].iloc[0]}, column voted_at: this vote "
            f"was cast after its story's decision time ({is_late.sum():,} in all). Add --replay if people labelled old "
            'news blind, so that the votes count, or --live to drop them (in Python: mode="replay" or mode="live").'
        )
    votes = votes.assign(story_index=story_index)
    if is_late.any() and settings.mode == "live":
        notes.append(f"Votes cast after their story's decision time are not used: {is_late.sum():,} of {len(votes):,}.")
        votes = votes[~is_late]
    return votes.sort_values("story_index", kind="stable")


def _build_vote_arrays(votes: pd.DataFrame, stories: pd.DataFrame, settings: Settings) -> Votes:
    voter, voters = pd.factorize(votes["voter"])
    group, groups = pd.factorize(votes["group"])
    probabilities, scores = get_vote_probabilities(votes, settings), get_vote_scores(votes)
    strengths = compute_strengths(voter, scores)
    if (is_score := ~np.isnan(scores)).any():
        prior = ScoreModel(settings.labels, settings.positive_label)
        probabilities[is_score] = list(map(prior.predict, strengths[is_score].tolist()))
    return Votes(
        story_count=len(stories),
        story=votes["story_index"].to_numpy(np.int64),
        voter=voter,
        group=group,
        probabilities=probabilities,
        is_soft=(votes["label"] == "").to_numpy(),
        seconds=votes["seconds"].to_numpy(np.float64),
        is_excluded=(votes["status"] == "excluded").to_numpy() if "status" in votes else np.zeros(len(votes), bool),
        voters=tuple(voters),
        kinds=tuple(votes["kind"].iloc[np.unique(voter, return_index=True)[1]]),
        groups=tuple(groups),
        scores=scores,
        strengths=strengths,
        may_recall=find_recallable_votes(votes, stories, settings),
    )


def _merge_outcomes(
    stories: pd.DataFrame, market: Market, uploaded: pd.DataFrame, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one outcome per story and target from `uploaded`, story labels and prices, and the unresolved rest."""
    labelled = stories[stories["label"] != ""]
    story_labels = pd.DataFrame({"story": labelled["id"], "target": LABEL_TARGET, "label": labelled["label"]})
    story_labels["source"] = "upload"
    computed = [market.compute_outcomes(Horizon.parse(name)) for name in settings.horizons]
    outcomes = pd.concat([uploaded[OUTCOME_COLUMNS], story_labels, *(rows for rows, _ in computed)], ignore_index=True)
    # An exported return that is read back with source=prices only fills in where today's prices give none.
    is_read_back = (outcomes["source"] == "prices") & (np.arange(len(outcomes)) < len(uploaded))
    priorities = pd.Index(SOURCE_PRIORITY).get_indexer(pd.Index(outcomes["source"]))
    outcomes = outcomes.iloc[np.lexsort((is_read_back, priorities))]
    outcomes = outcomes.drop_duplicates(["story", "target"]).sort_index().reset_index(drop=True)
    empty = pd.DataFrame(columns=["story", "target", "reason"], dtype="str")
    unresolved = pd.concat([empty, *(rows for _, rows in computed)], ignore_index=True).astype("str")
    keys = ["story", "target"]
    is_uploaded = pd.MultiIndex.from_frame(unresolved[keys]).isin(pd.MultiIndex.from_frame(uploaded[keys]))
    return outcomes, unresolved[~is_uploaded].reset_index(drop=True)


def _build_target(spec: TargetSpec, outcomes: pd.DataFrame, stories: pd.DataFrame, settings: Settings) -> Target:
    outcomes = outcomes[outcomes["target"] == spec.name]
    rows = find_indexes(outcomes["story"], stories["id"])
    known_at = to_micros(outcomes["known_at"]).copy()
    if spec.horizon and (is_missing := known_at == NO_TIME).any():
        decision_times = to_micros(stories["decision_at"])[rows[is_missing]]
        known_at[is_missing] = timeline.estimate_known_at(decision_times, spec.horizon, settings.exchange)
    labels, returns, known_from = (np.full(len(stories), fill_value) for fill_value in (NO_LABEL, np.nan, NEVER))
    labels[rows] = encode_labels(outcomes["label"], spec.labels)
    returns[rows] = outcomes["return"].to_numpy(np.float64)
    if spec.is_return:
        labels[is_ignored_return(returns, settings)] = NO_LABEL
    known_from[rows] = timeline.find_known_from(stories, rows, known_at)
    true_labels = labels.copy()
    true_labels[rows[(outcomes["source"] == "ruling").to_numpy()]] = NO_LABEL
    return Target(**vars(spec), true_labels=true_labels, training_labels=labels, returns=returns, known_from=known_from)


def _get_probability_columns(votes: pd.DataFrame) -> dict[str, str]:
    return {column.removeprefix("p_"): column for column in votes.columns if column.startswith("p_")}


def find_labels(stories: pd.DataFrame, votes: pd.DataFrame, outcomes: pd.DataFrame, settings: Settings) -> list[str]:
    """Return the labels used in `stories`, `votes` and `outcomes`, sorted so that row order has no effect."""
    values = pd.concat([stories["label"], outcomes["label"][outcomes["target"] == LABEL_TARGET], votes["label"]])
    labels: dict[str, str] = {}
    for label in [*values.unique(), *_get_probability_columns(votes)]:
        if label:
            labels.setdefault(label.casefold(), label)
    if len(labels) < 2 and settings.positive:
        labels.setdefault(settings.positive.casefold(), settings.positive)
    if not labels:
        return list(DEFAULT_LABELS)
    if len(labels) == 1:
        [(key, only_label)] = labels.items()
        opposite = _OPPOSITES.get(key, f"non-{only_label}")
        labels[opposite] = opposite
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"The files hold {len(labels)} different labels ({', '.join(list(labels.values())[:5])}, ...), and a "
            f"project has at most {MAX_LABELS}. Check which column holds the labels."
        )
    return [labels[key] for key in sorted(labels)]


def encode_labels(values: "pd.Series[Any]", labels: tuple[str, ...]) -> Ints:
    """Return the index in `labels` of each of `values`, ignoring case. A blank gives `NO_LABEL`."""
    codes, spellings = pd.factorize(values)
    keys = pd.Index([label.casefold() for label in labels])
    return keys.get_indexer(pd.Index([spelling.casefold() for spelling in spellings], dtype=object))[codes]


def get_vote_scores(votes: pd.DataFrame) -> Floats:
    """Return the `score` of each row of `votes`, or NaN."""
    return votes["score"].to_numpy(np.float64) if "score" in votes else np.full(len(votes), np.nan)


def get_vote_probabilities(votes: pd.DataFrame, settings: Settings) -> Floats:
    """Return a (votes, labels) array from the `label`, `probability` or `p_<label>` values of each row of `votes`.

    Probabilities are rescaled to sum to 1. The row of a score is zero.
    """
    labels = settings.labels
    label_indices = encode_labels(votes["label"], labels)
    probabilities = np.vstack([np.eye(len(labels)), np.zeros(len(labels))])[label_indices]
    is_soft = label_indices < 0
    keys = [label.casefold() for label in labels]
    for label, column in _get_probability_columns(votes).items():
        probabilities[is_soft, keys.index(label.casefold())] = votes[column].fillna(0).to_numpy()[is_soft]
    if "probability" in votes and (is_scalar := is_soft & votes["probability"].notna().to_numpy()).any():
        if len(labels) > 2 or settings.positive_label is None:
            raise InputError(
                f"{votes.attrs.get('name', 'votes')}, column probability: one probability needs two labels, one "
                f"positive, and the labels are {', '.join(labels)}. Set --positive, or give one column p_<label> each."
            )
        positive = votes["probability"].to_numpy()[is_scalar]
        probabilities[is_scalar] = (1 - positive)[:, None]
        probabilities[is_scalar, labels.index(settings.positive_label)] = positive
    totals = probabilities.sum(axis=1)
    is_rounded = (totals > 0) & (np.abs(totals - 1) >= FLOAT_TOLERANCE)
    probabilities[is_rounded] /= totals[is_rounded, None]
    return probabilities

"""Crowd analysis: error by experience and by people's traits, and the best crowd."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from newsjury_ensemble import charts
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.predictions import argmax_rows
from newsjury_ensemble.run import Run
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.scoring.inference import ALPHA, adjust_holm
from newsjury_ensemble.scoring.ranking import MCC_INTERVAL
from newsjury_ensemble.scoring.seal import get_visible_replays
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_count

MIN_PEOPLE = 10
_MAX_VOTES = 50_000
_MAX_LEVELS = 8
_CROWD_VOTERS = ["best-crowd", "group:crowd"]
_MIN_PEOPLE_PER_LEVEL = 3
_EXPERIENCE_BINS = (0, 10, 25, 50, 100, 250, 500, 1000, 2500, np.inf)


def collect_human_votes(standing: Standing) -> pd.DataFrame:
    """Return people's votes with an outcome: `story`, `voter`, `group`, `is_error`, `seconds` and `ordinal`.

    People are not trained on a holdout's training period, so it is included.
    """
    votes = standing.run.evidence.get_votes(standing.target)
    true_labels = standing.target.true_labels[votes.story]
    columns = {
        "story": votes.story,
        "voter": pd.Categorical.from_codes(votes.voter, pd.Index(votes.voters, dtype="str")),
        "group": pd.Categorical.from_codes(votes.group, pd.Index(votes.groups, dtype="str")),
        "is_error": argmax_rows(votes.probabilities, standing.target.positive_index) != true_labels,
        "seconds": votes.seconds,
        "ordinal": pd.Series(votes.voter).groupby(votes.voter).cumcount() + 1,
    }
    is_person = np.array([kind == "person" for kind in votes.kinds], dtype=bool)
    return pd.DataFrame(columns).iloc[np.flatnonzero(is_person[votes.voter] & (true_labels != NO_LABEL))]


def build_experience_section(votes: pd.DataFrame, phrase: str) -> Section:
    """Return the section on error and response time by experience, from the `votes` of `collect_human_votes`."""
    title = "Error and response time by stories labelled"
    if votes.empty:
        return build_placeholder(title, "This needs people's votes on stories with an outcome.")
    bin_index = pd.cut(votes["ordinal"], _EXPERIENCE_BINS, labels=False)
    bins = votes.groupby(bin_index).agg(
        first=("ordinal", "min"),
        last=("ordinal", "max"),
        people=("voter", "nunique"),
        votes=("is_error", "size"),
        error_share=("is_error", "mean"),
        median_seconds=("seconds", "median"),
    )
    ranges = bins.pop("first").astype(str) + " to " + bins.pop("last").astype(str)
    bins = bins.set_index(ranges.rename("stories_labelled")).reset_index()
    first, last = bins.iloc[0], bins.iloc[-1]
    answer = f"People are wrong on {first['error_share']:.0%} of their votes {first['stories_labelled']}"
    if len(bins) > 1:
        answer += f", and on {last['error_share']:.0%} of votes {last['stories_labelled']} "
        answer += f"({format_count(last['people'], 'person', 'people')})"
        early, late = votes[bin_index == bin_index.min()], votes[bin_index == bin_index.max()]
        answer += "" if _do_error_rates_differ(early, late) else ". That could be luck"
    caption, names = "by how many stories the person had labelled", bins["stories_labelled"]
    figures = [charts.plot_bars(f"Error, {caption}", names, 100 * bins["error_share"], "Wrong votes (%)")]
    if has_times := bool(bins["median_seconds"].count()):
        figures.append(charts.plot_bars(f"Response time, {caption}", names, bins["median_seconds"], "Median seconds"))
    method = f"Scored {phrase}. Votes are counted in the order of their stories. "
    method += "Later rows hold only the people who stayed."
    method += " Response times need a seconds column in the votes." * (not has_times)
    tables = [build_table("Error by stories labelled", bins.dropna(axis=1, how="all"))]
    return {"title": title, "answer": answer + ".", "charts": figures, "tables": tables, "method": method}


def _do_error_rates_differ(early: pd.DataFrame, late: pd.DataFrame) -> bool:
    """Return whether Welch's test rejects equal errors. It is per story, since first votes may share few stories."""
    from scipy.stats import ttest_ind

    errors = [votes.groupby("story")["is_error"].mean() for votes in (early, late)]
    with warnings.catch_warnings(action="ignore"):  # Too few stories give NaN, which is not significant.
        return bool(ttest_ind(*errors, equal_var=False).pvalue <= ALPHA)


def _build_regressors(votes: pd.DataFrame, traits: pd.DataFrame | None) -> pd.DataFrame:
    """Return numeric covariates unchanged, and categorical ones dummy-coded against their most frequent level."""
    covariates = pd.DataFrame(
        {"group": votes["group"].astype("str"), "twice the experience": np.log2(votes["ordinal"])}
    )
    covariates["twice the response time"] = np.log2(votes["seconds"].clip(lower=0.1))
    if traits is not None:
        vote_traits = traits.reindex(votes["voter"].astype("str")).set_index(votes.index)
        covariates = pd.concat([covariates.drop(columns=vote_traits.columns, errors="ignore"), vote_traits], axis=1)
    terms = {}
    for name, column in covariates.items():
        if column.dtype.kind in "iuf":
            if column.nunique() > 1:
                terms[name] = column.fillna(column.median())
            continue
        column = column.astype("str").replace("", None).fillna("not given")
        people_counts = votes["voter"].groupby(column).nunique().sort_values(ascending=False, kind="stable")
        for level in people_counts.index[people_counts >= _MIN_PEOPLE_PER_LEVEL][1:_MAX_LEVELS]:
            terms[f"{name}: {level} (against {people_counts.index[0]})"] = column == level
    return pd.DataFrame(terms, index=votes.index, dtype=float)


def fit_error_regression(votes: pd.DataFrame, traits: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return odds ratios of an incorrect vote among `votes`. `traits` is indexed by voter.

    Each standard error is the maximum of the unclustered one and those clustered by person and by story. A group of
    three who voted on the same stories has almost no variance between people, and would otherwise be significant.
    """
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.stats.sandwich_covariance import cov_cluster

    terms = _build_regressors(votes, traits)
    design = np.column_stack([np.ones(len(terms)), terms])
    # Drop terms that are collinear with earlier ones.
    is_independent = np.abs(np.diag(np.linalg.qr(design, mode="r"))) > 1e-8
    design = design[:, : len(is_independent)][:, is_independent]
    with warnings.catch_warnings(action="ignore"):  # Perfect separation only gives an unbounded interval.
        fit = GLM(votes["is_error"].to_numpy(float), design, Binomial()).fit()
        voter_index, story_index = (pd.factorize(votes[name])[0] for name in ("voter", "story"))
        covariances = fit.cov_params(), cov_cluster(fit, voter_index), cov_cluster(fit, story_index)
    effect, error = fit.params[1:], np.sqrt(np.max([np.diag(matrix) for matrix in covariances], axis=0))[1:]
    margin, p_value = stdtrit(voter_index.max(), 0.975) * error, 2 * stdtr(voter_index.max(), -np.abs(effect) / error)
    odds = np.exp(np.column_stack([effect, effect - margin, effect + margin]).clip(-10, 10))
    names = terms.columns[: len(is_independent) - 1][is_independent[1:]].rename("term")
    estimates = pd.DataFrame(odds, names, ["odds_ratio", "low", "high"])
    return estimates.assign(p_value=p_value, p_adjusted=adjust_holm(p_value)).reset_index()


def build_traits_section(votes: pd.DataFrame, traits: pd.DataFrame | None, seed: int) -> Section:
    """Return the section on the regression of error on `traits`, for a sample of `votes` drawn with `seed`."""
    title, votes = "Who makes mistakes?", votes.iloc[sample_indexes(len(votes), _MAX_VOTES, seed)]
    people_count = votes["voter"].nunique()
    if people_count < MIN_PEOPLE or len(votes) < 10 * MIN_PEOPLE or (votes[["is_error", "story"]].nunique() < 2).any():
        requirement = f"{10 * MIN_PEOPLE} votes with an outcome, right and wrong, from {MIN_PEOPLE} people"
        return build_placeholder(title, f"This needs {requirement}.")
    estimates = fit_error_regression(votes, traits)
    if estimates.empty:
        return build_placeholder(
            title, "Nothing that is known about the people varies. Add groups, traits or response times."
        )
    is_significant = estimates["p_adjusted"] <= ALPHA
    effects = [
        f"{'rarer' if odds < 1 else 'commoner'} with {term}, at {odds:.2f} times the odds"
        for term, odds in estimates.loc[is_significant, ["term", "odds_ratio"]].head(4).itertuples(index=False)
    ]
    answer = "Nothing known about the people clearly predicts their mistakes."
    names, intervals = (
        estimates["term"].str.partition(" (against ")[0],
        np.log(estimates[["odds_ratio", "low", "high"]]),
    )
    caption = "Effect on the odds of a wrong vote, with its 95% interval. Left of zero is fewer mistakes."
    traits_note = " No traits (age, gender, region, expertise) were given." * (traits is None)
    return {
        "title": title,
        "answer": f"Mistakes are {'; '.join(effects)}." if effects else answer,
        "charts": [charts.plot_intervals(caption, names, "person", intervals, "Log odds ratio", is_significant)],
        "tables": [build_table("Logistic regression of error", estimates)],
        "method": f"Logistic regression on {len(votes):,} votes of {people_count:,} people, with errors clustered by "
        f"person and by story. An odds ratio of 1 is no effect.{traits_note}",
    }


def build_best_crowd_section(run: Run, leaderboard: pd.DataFrame) -> Section:
    """Return the section that lists the best crowd of `run` and compares it with the full crowd on `leaderboard`."""
    title, settings = "The best crowd", run.evidence.settings
    scores = leaderboard[leaderboard["voter"].isin(_CROWD_VOTERS)].dropna(subset="mcc")
    scores = scores[scores.groupby("target")["voter"].transform("size") == len(_CROWD_VOTERS)]
    if scores.empty:
        return build_placeholder(
            title, "This needs several people in the group named crowd, and outcomes for their stories."
        )
    scores = pd.concat(pair.sort_values("voter") for _, pair in scores.groupby("target", sort=False))
    best, full = (scores["mcc"][scores["voter"] == voter].to_numpy() for voter in _CROWD_VOTERS)
    answer = f"The crowd's better half has MCC {best.mean():z.2f}, and the whole crowd {full.mean():z.2f}"
    answer += f", on average over {format_count(len(best), 'target')}." if len(best) > 1 else "."
    names, caption = scores["target"] + " " + scores["voter"], "MCC with its 95% interval"
    chart = charts.plot_intervals(caption, names, scores["kind"], scores[MCC_INTERVAL], "MCC", scores["skill"] == "yes")
    replays = get_visible_replays(run)
    rows = [(name, *row) for name, replay in replays.items() for row in replay.panel.best_crowd.get_voter_records()]
    people = pd.DataFrame(rows, columns=["target", "voter", "votes", "error_share", "member"])
    people = people.assign(member=people["member"].map({True: "yes", False: "no"})).sort_values(
        ["error_share", "voter"]
    )
    people = people.sort_values("target", key=lambda names: names.map(list(replays).index), kind="stable")
    period = "the training period" if settings.protocol == "holdout" else "the stories so far"
    return {
        "title": title,
        "answer": answer,
        "charts": [chart],
        "tables": [build_table("Who is in the best crowd", people, folded=True)] if len(people) else [],
        "method": f"For each target, the members are those whose error on {period} is below the median. People with "
        f"under two votes are left out, and so are those who mostly answer in under {settings.least_seconds:g} s.",
    }

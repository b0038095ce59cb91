import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from newsjury.cli import main
from newsjury_ensemble import InputError, estimate_shares
from newsjury_ensemble.estimation import describe_answer, describe_methods, read_estimator, render_chart
from newsjury_ensemble.estimation import estimator as estimator_module
from newsjury_ensemble.estimation.groups import Groups
from newsjury_ensemble.estimation.intervals import Observations, Predictions, estimate_intervals

SAMPLE_SIZE = 300


@pytest.fixture(scope="module")
def sampled(corpus):
    """The stories are independent, so the first are a random sample."""
    return corpus | {"outcomes": corpus["outcomes"].head(SAMPLE_SIZE)}


@pytest.fixture(scope="module")
def estimator(sampled):
    return read_estimator(**sampled, random_sample=True)


def estimate_yes(tables, by=None, **changes):
    shares = estimate_shares(**tables | changes, by=by, random_sample=True)
    return shares[shares["label"] == "yes"].set_index("group").assign(width=lambda rows: rows["high"] - rows["low"])


def test_sample_corrects_biased_program(sampled, true_shares):
    shares = estimate_yes(sampled, "outlet")
    assert list(shares.index) == ["all", "A", "B", "C"]
    assert true_shares.between(shares["low"], shares["high"]).all()
    assert shares.loc["B", "machine_estimate"] > shares.loc["B", "high"]
    assert shares.loc["all", ["story_count", "labelled_count"]].tolist() == [2000, SAMPLE_SIZE]
    assert shares.loc["all", "effective_count"] > 2 * SAMPLE_SIZE
    assert shares.loc["C", "width"] >= 0.5


def test_refusal_explains_random_sample(sampled):
    with pytest.raises(InputError, match=r"picked by hand.*--random-sample"):
        estimate_shares(**sampled)


def test_programs_alone_are_refused(sampled):
    with pytest.raises(InputError, match="No sampled story has a person's label"):
        estimate_yes(sampled, outcomes=None)


def test_useless_program_matches_people_alone(sampled):
    votes = sampled["votes"].assign(label=np.random.default_rng(1).permutation(sampled["votes"]["label"]))
    row = estimate_yes(sampled, votes=votes).loc["all"]
    assert row["estimate"] == pytest.approx(row["people_estimate"], abs=0.005)
    assert row["width"] <= 1.01 * (row["people_high"] - row["people_low"])


def test_program_that_voted_only_on_sample_is_not_used(sampled):
    votes = sampled["outcomes"].assign(voter="pilot", kind="program")
    shares = estimate_yes(sampled, votes=votes)
    assert shares.loc["all", "width"] > 0.1
    assert any(note.startswith("pilot is not used") for note in shares.attrs["notes"])


@pytest.mark.parametrize("max_predicted_count", [50_000, 900])
def test_text_model_alone_saves_labels(sampled, corpus, true_shares, monkeypatch, max_predicted_count):
    monkeypatch.setattr(estimator_module, "MIN_PREDICTED_STORIES", max_predicted_count)
    monkeypatch.setattr(estimator_module, "PREDICTED_STORIES_PER_LABEL", 1)
    stories = corpus["stories"].assign(text=corpus["stories"]["id"] + " Said " + corpus["votes"]["label"] + ".")
    shares = estimate_yes(sampled, "outlet", stories=stories, votes=None)
    assert true_shares.between(shares["low"], shares["high"]).all()
    assert shares.loc["all", "effective_count"] > 1.5 * SAMPLE_SIZE


def test_full_features_and_covariates_predict(sampled, corpus):
    stories = corpus["stories"].assign(hint=corpus["votes"]["label"]).head(600)
    options = {"stories": stories, "votes": None}
    assert estimate_yes(sampled, **options, covariates=["hint"]).loc["all", "effective_count"] > 400
    options["stories"] = stories.assign(weight=(stories["hint"] == "yes") * 1.0)
    assert estimate_yes(sampled, **options, full_features=True, features="columns").loc["all", "effective_count"] > 400


def test_people_votes_count_by_majority_with_split_ties():
    answers = {"a": ["yes", "yes", "no"], "b": ["yes", "no"], "c": ["no"], "d": ["no"]}
    rows = [(story, f"p{index}", label) for story, labels in answers.items() for index, label in enumerate(labels)]
    votes = pd.DataFrame(rows, columns=["story", "voter", "label"])
    outcomes = pd.DataFrame({"story": ["d"], "label": ["yes"]})
    row = estimate_yes({"stories": None, "votes": votes, "outcomes": outcomes}).loc["all"]
    assert row[["estimate", "low", "high"]].tolist() == [0.625] * 3


@pytest.mark.parametrize("source", ["blank outcome", "skipped vote", "sampled column"])
def test_unlabelled_sampled_stories_widen_interval(sampled, corpus, source):
    missing = corpus["outcomes"].iloc[SAMPLE_SIZE : SAMPLE_SIZE + 30]
    skips = missing.assign(voter="ann", kind="person", status="skipped")
    changes = {
        "blank outcome": {"outcomes": pd.concat([sampled["outcomes"], missing.assign(label="")])},
        "skipped vote": {"votes": pd.concat([corpus["votes"], skips])},
        "sampled column": {"stories": corpus["stories"].assign(sampled=np.arange(2000) < SAMPLE_SIZE + 30)},
    }[source]
    row, complete = estimate_yes(sampled, **changes).loc["all"], estimate_yes(sampled).loc["all"]
    assert (row["labelled_count"], row["missing_count"]) == (SAMPLE_SIZE, 30)
    assert row["width"] > complete["width"] + 0.07


def test_blanks_for_whole_corpus_are_not_sampled(sampled, corpus):
    outcomes = corpus["outcomes"].assign(label=sampled["outcomes"]["label"])
    assert estimate_yes(sampled, outcomes=outcomes).loc["all", "missing_count"] == 0


def test_repeats_are_one_cluster(sampled):
    def repeat_rows(frame, column):
        return pd.concat([frame.assign(**{column: frame[column] + f"-{copy}"}) for copy in range(4)])

    repeated = {name: repeat_rows(frame, "id" if name == "stories" else "story") for name, frame in sampled.items()}
    assert estimate_yes(repeated).loc["all", "width"] == pytest.approx(estimate_yes(sampled).loc["all", "width"], 0.1)


def test_stated_chances_weight_labels(corpus, true_shares):
    chances = np.where(corpus["stories"]["outlet"] == "A", 0.05, 0.5)
    outcomes = corpus["outcomes"][np.random.default_rng(1).random(2000) < chances]
    stories = corpus["stories"].assign(sampling_chance=chances)
    row = estimate_yes(corpus, stories=stories, outcomes=outcomes, votes=None).loc["all"]
    assert (outcomes["label"] == "yes").mean() < row["low"] < true_shares["all"] < row["high"]
    with pytest.raises(InputError, match="sampling_chance"):
        estimate_yes(corpus, stories=stories.assign(sampling_chance=5))


def test_row_order_changes_nothing(sampled):
    reversed_tables = {name: frame.iloc[::-1] for name, frame in sampled.items()}
    pd.testing.assert_frame_equal(estimate_yes(reversed_tables, "outlet"), estimate_yes(sampled, "outlet"))


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("topic", {"a": 3, "b": 1, "(blank)": 1}),
        ("Ticker", {"X": 3, "Y": 1}),
        ("month", {"2024-01": 2, "2024-03": 1, "(blank)": 1}),
        ("period", {"2024-01-01": 1, "2024-01-31": 1, "2024-03-01": 1, "(blank)": 1}),
        ("rank", {"2": 2, "10": 1, "(blank)": 1}),
        ("desk", {"desk=all": 1, "b": 3}),
    ],
)
def test_groups_by_column(by, expected):
    stories = pd.DataFrame({"id": list("pqrs"), "text": list("pqrs"), "topics": ["a|b", "a", "a", ""]})
    stories = stories.assign(ticker=list("XXXY"), date=["2024-01-01", "2024-01-31", "2024-03-01", ""])
    stories = stories.assign(rank=[10, 2, 2, None], desk=["all", "b", "b", "b"], label=["yes", "no", "", ""])
    counts = estimate_yes({"stories": stories}, by, timezone="America/New_York")["story_count"]
    assert list(counts.items()) == [("all", 4), *expected.items()]


def test_unknown_column_lists_choices(estimator):
    with pytest.raises(InputError, match=r"no column 'paper'\. Choose from: outlet"):
        estimator.estimate_shares("paper")


def test_sealed_stories_are_left_out(sampled):
    stories = sampled["stories"].assign(date=np.where(np.arange(2000) % 2, "2024-01-01", "2024-06-01"))
    row = estimate_yes(sampled, stories=stories, seal_from="2024-05-01").loc["all"]
    assert (row["story_count"], row["labelled_count"]) == (1000, SAMPLE_SIZE // 2)


def test_difference_covers_true_difference(estimator, true_shares):
    row = estimator.estimate_differences("outlet").query("label == 'yes'").set_index("group").loc["B"]
    assert row["reference"] == "A"
    assert row["low"] < true_shares["B"] - true_shares["A"] < row["high"] < -0.25


def test_difference_with_unlabelled_group_covers_both_extremes(sampled):
    stories = sampled["stories"].assign(desk=np.where(np.arange(2000) == 1999, "one", "rest"))
    estimator = read_estimator(**sampled | {"stories": stories}, random_sample=True)
    rest, difference = estimator.estimate_shares("desk").iloc[4], estimator.estimate_differences("desk").iloc[0]
    assert difference[["low", "high"]].tolist() == pytest.approx([-rest["high"], 1 - rest["low"]])


def test_regression_covers_true_coefficients(sampled, corpus, true_shares):
    is_yes = corpus["outcomes"]["label"] == "yes"
    stories = corpus["stories"].assign(length=np.random.default_rng(2).normal(100 + 10 * is_yes, 10))
    estimator = read_estimator(**sampled | {"stories": stories}, random_sample=True)
    row = estimator.estimate_regression(["outlet"], "yes").set_index("term").loc["outlet: B against A"]
    assert row["low"] < special.logit(true_shares["B"]) - special.logit(true_shares["A"]) < row["high"] < -1
    # Normal lengths with equal variances give a slope of the mean difference over the variance.
    row = estimator.estimate_regression(["length"], "yes").set_index("term").loc["length"]
    assert 0.05 < row["low"] < 10 / 10**2 < row["high"] < 0.15
    with pytest.raises(InputError, match="constant or follows"):
        read_estimator(
            stories.assign(copy=stories["outlet"]), None, sampled["outcomes"], random_sample=True
        ).estimate_regression(["outlet", "copy"])


def compute_intervals(labels, predictions, chances):
    """Return the intervals of one group, in which the first stories are drawn."""
    rows = np.arange(len(labels))
    observations = Observations(rows, np.asarray(chances), np.column_stack([labels, np.subtract(1, labels)]), rows)
    values = np.column_stack([predictions, np.subtract(1, predictions)])
    groups = Groups.from_codes(np.zeros(len(values), np.int64), ["all"])
    return estimate_intervals(observations, groups, Predictions(np.arange(len(values)), values))[0]


@pytest.mark.parametrize("count", [1, 3, 10, 40])
@pytest.mark.parametrize("prediction", [0.0, 0.5])
def test_exact_coverage_for_every_share(count, prediction):
    shares, coverage = np.linspace(0.001, 0.999, 500), 0
    for positive_count in range(count + 1):
        labels = (np.arange(count) < positive_count) * 1.0
        result = compute_intervals(labels, np.full(10_000, prediction), np.full(count, count / 10_000))
        is_covered = (result.low[0, 0] <= shares) & (shares <= result.high[0, 0])
        coverage += stats.binom.pmf(positive_count, count, shares) * is_covered
    assert coverage.min() > 0.94


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([0, 1, np.nan]), st.floats(0, 1), st.floats(0.001, 1)), max_size=12),
    st.lists(st.floats(0, 1), min_size=1, max_size=20),
)
def test_interval_is_ordered_and_shares_sum_to_one(drawn, undrawn):
    labels, predictions, chances = zip((1.0, 0.5, 0.5), *drawn, strict=True)
    result = compute_intervals(labels, [*predictions, *undrawn], chances)
    assert (np.diff([[0, 0], result.low[0], result.estimate[0], result.high[0], [1, 1]], axis=0) > -1e-9).all()
    assert result.estimate.sum() == pytest.approx(1)


def test_many_labels_sum_to_one():
    rng, names = np.random.default_rng(0), np.array(list("abcde"))
    ids = pd.Series(range(600)).astype("str")
    stories = pd.DataFrame({"id": ids, "text": ids, "desk": rng.integers(0, 40, 600)})
    labels = names[rng.integers(0, 5, 600)]
    votes = pd.DataFrame({"story": ids, "voter": "bot", "kind": "program", "label": labels})
    outcomes = pd.DataFrame({"story": ids, "label": np.where(rng.random(600) < 0.2, "a", labels)}).head(100)
    shares = estimate_shares(stories, votes, outcomes, by="desk", random_sample=True)
    assert np.allclose(shares.groupby("group")["estimate"].sum(), 1)
    assert shares["estimate"].between(shares["low"] - 1e-9, shares["high"] + 1e-9).all()


def test_chart_and_summaries_keep_text_as_text(estimator):
    shares = estimator.estimate_shares("outlet").replace({"group": {"A": "<script>&\x00"}})
    chart = ElementTree.fromstring(render_chart(shares, "yes"))
    assert "<script>& " in [element.text for element in chart.iter()]
    assert describe_answer(shares, "yes").startswith(f"Of 2,000 stories, {shares['estimate'][0]:.1%} (95% interval")
    assert "A sample of 300 was drawn uniformly at random" in describe_methods(estimator, "outlet")


def test_command_writes_table_chart_and_methods(sampled, tmp_path, capsysbinary):
    arguments = ["estimate", "--by", "outlet"]
    for name, frame in sampled.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        arguments += [f"--{name}", str(tmp_path / f"{name}.csv")]
    with pytest.raises(SystemExit, match="--random-sample"):
        main(arguments)
    arguments.append("--random-sample")
    main([*arguments, "--chart", str(tmp_path / "chart.svg"), "--methods", str(tmp_path / "methods.txt")])
    table = pd.read_csv(io.BytesIO(capsysbinary.readouterr().out))
    expected = ["group", "label", "estimate", "low", "high", "story_count", "labelled_count", "effective_count"]
    assert list(table.columns[:8]) == expected
    assert (tmp_path / "chart.svg").read_text().startswith("<svg")
    assert "by outlet" in (tmp_path / "methods.txt").read_text()
    main([*arguments, "--differences", "--reference", "B", "-o", str(tmp_path / "differences.parquet")])
    assert set(pd.read_parquet(tmp_path / "differences.parquet")["group"]) == {"A", "C"}
    main([*arguments, "--regression", "outlet"])
    assert pd.read_csv(io.BytesIO(capsysbinary.readouterr().out))["term"][1] == "outlet: B against A"

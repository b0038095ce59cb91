"""Language models earn no credit for returns that they may remember."""

import io

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import Settings, backtest, tables
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.knowledge_cutoff import parse_knowledge_cutoff
from newsjury_ensemble.scoring.primary_test import find_primary_test_problem
from newsjury_ensemble.study.bundle import read_bundle, write_bundle
from newsjury_ensemble.study.sections.sentiment import build_sentiment_section

STORY_COUNT = 160
CUTOFF = "2024-03-20"
BEFORE_CUTOFF_COUNT = 80


@pytest.fixture(scope="module")
def inputs():
    """One story a day, a person who guesses, and a language model that knows every return."""
    rng, ids = np.random.default_rng(0), [f"s{index}" for index in range(STORY_COUNT)]
    times = pd.date_range("2024-01-01T15:01Z", periods=STORY_COUNT, freq="D")
    returns = rng.normal(0, 0.01, STORY_COUNT)
    labels = np.where(returns > 0, "positive", "non-positive")
    person = pd.DataFrame({"story": ids, "voter": "ann", "label": rng.permutation(labels)})
    model = pd.DataFrame({"story": ids, "voter": "gpt", "label": labels, "kind": "llm"})
    return {
        "stories": pd.DataFrame({"id": ids, "text": ids, "published_at": times, "label": labels}),
        "votes": pd.concat([person, model], ignore_index=True),
        "outcomes": pd.DataFrame({"story": ids, "target": "1h", "return": returns}),
    }


def set_cutoff(inputs, cutoff):
    return inputs | {"votes": inputs["votes"].assign(knowledge_cutoff=inputs["votes"]["voter"].map({"gpt": cutoff}))}


def test_model_without_cutoff_changes_no_return_forecast(inputs):
    results = backtest(**inputs, models="none", study="board")
    without_model = backtest(**inputs | {"votes": inputs["votes"].query("voter == 'ann'")}, models="none")
    actual, expected = (
        run.forecasts.query("target == '1h'").reset_index(drop=True) for run in (results, without_model)
    )
    pd.testing.assert_frame_equal(actual, expected)
    board = results.leaderboard.query("target == '1h'")
    assert board.iloc[-1][["voter", "accuracy", "skill"]].tolist() == ["gpt (before cutoff)", 1, "no"]
    assert set(board["skill"]) == {"no"} and "gpt" not in set(board["voter"])
    assert results.leaderboard.set_index(["target", "voter"]).loc[("label", "gpt"), "skill"] == "yes"
    assert "before their knowledge cutoff: not a forecast" in results.report()


def test_votes_after_the_cutoff_count_and_survive_a_bundle(inputs):
    write_bundle(file := io.BytesIO(), set_cutoff(inputs, CUTOFF), Settings(models="none"))
    results = backtest(**read_bundle(file))
    board = results.leaderboard.query("target == '1h'").set_index("voter")
    assert board.loc["gpt", ["n", "skill"]].tolist() == [STORY_COUNT - BEFORE_CUTOFF_COUNT, "yes"]
    assert board.loc["gpt (before cutoff)", ["n", "skill"]].tolist() == [BEFORE_CUTOFF_COUNT, "no"]
    assert board.loc["group:programs", "n"] == STORY_COUNT - BEFORE_CUTOFF_COUNT


@pytest.mark.parametrize(
    ("mode", "is_timed", "expected"), [("live", True, False), ("live", False, True), ("replay", True, True)]
)
def test_unknown_cutoff_needs_a_timely_live_vote(inputs, mode, is_timed, expected):
    times = inputs["votes"]["story"].map(inputs["stories"].set_index("id")["published_at"])
    votes = inputs["votes"].assign(voted_at=times) if is_timed else inputs["votes"]
    votes = read_evidence(inputs["stories"], votes, None, inputs["outcomes"], Settings(mode=mode)).votes
    assert np.array_equal(votes.may_recall, votes.is_program & expected)


@pytest.mark.parametrize(("cutoff", "expected"), [("2023", "1 day later"), ("unknown", "no link with later returns")])
def test_sentiment_index_omits_votes_before_the_cutoff(inputs, cutoff, expected):
    closes = inputs["stories"]["published_at"] + pd.Timedelta(hours=1)
    levels = 100 * (1 + inputs["outcomes"]["return"].shift(fill_value=0)).cumprod()
    prices = pd.DataFrame({"symbol": "A", "timestamp": closes, "close": levels})
    results = backtest(**set_cutoff(inputs, cutoff), prices=prices, stamped="end", horizons="1h", models="none")
    assert expected in build_sentiment_section(results.run)["answer"]


@pytest.mark.parametrize(
    ("cutoff", "target", "expected"), [("unknown", "1h", True), ("unknown", "label", False), (CUTOFF, "1h", False)]
)
def test_primary_test_needs_votes_after_the_cutoff(inputs, cutoff, target, expected):
    settings = Settings(seal_from="2024-02-01", primary_target=target, primary_voter="gpt")
    votes = set_cutoff(inputs, cutoff)["votes"]
    problem = find_primary_test_problem(read_evidence(inputs["stories"], votes, None, inputs["outcomes"], settings))
    assert "knowledge cutoff" in str(problem) if expected else problem is None


def test_cutoff_on_one_row_marks_the_voter():
    file = io.BytesIO(b"story,voter,label,knowledge_cutoff\na,gpt,yes,\nb,gpt,no,2024-02\nb,ann,no,\n")
    assert tables.read("votes", file, Settings())[["kind", "group", "knowledge_cutoff"]].to_numpy().tolist() == [
        ["program", "programs", "2024-02-29"],
        ["program", "programs", "2024-02-29"],
        ["person", "crowd", ""],
    ]


@pytest.mark.parametrize(
    ("row", "message"), [("program,soon", "not a date"), ("program,2023", "differs"), ("person,2024", "contradicts")]
)
def test_invalid_cutoff_rows_are_rejected(row, message):
    file = io.BytesIO(f"story,voter,label,kind,knowledge_cutoff\na,gpt,yes,program,2024\nb,gpt,no,{row}\n".encode())
    with pytest.raises(InputError, match=f"line 3.*{message}"):
        tables.read("votes", file, Settings())


@pytest.mark.parametrize("value", ["2024-13", "2024-02-30", "0000", "24", "2024-01-01T10:00"])
def test_invalid_cutoff_is_rejected(value):
    with pytest.raises(InputError, match="not a date"):
        parse_knowledge_cutoff(value)

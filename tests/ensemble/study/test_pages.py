import io
import json

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from newsjury_ensemble import backtest, study
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.study.sections.feature_families import build_families_section


@pytest.fixture(scope="module")
def pages(results):
    return {page["key"]: page["sections"] for page in study.pages(results.run, results.leaderboard)}


def test_complete_project_has_placeholders_only_for_optional_sections(pages):
    assert list(pages) == ["overview", "label", "5m", "signals", "study", "crowd", "models", "voters", "corpus"]
    placeholders = {
        section["title"] for key, sections in pages.items() for section in sections if section.get("missing")
    }
    assert placeholders <= {"Feature families", "Following this voter"}


def test_pages_are_strict_json_and_plotly_accepts_every_figure(pages):
    stored = json.loads(json.dumps(pages, allow_nan=False))
    charts = [
        chart for key in stored.keys() - {"label"} for section in stored[key] for chart in section.get("charts", [])
    ]
    assert len(charts) > 25
    for chart in charts:
        assert Figure(chart["figure"]).data


def test_leaderboard_download_has_all_rows_and_columns(pages, standing, read_table_csv):
    pd.testing.assert_frame_equal(read_table_csv(pages["5m"][0]), standing.rows.reset_index(drop=True))


def test_voter_sections_need_only_the_stored_rows(standing):
    record = pd.read_parquet(io.BytesIO(standing.record().to_parquet()), filters=[("voter", "==", "careful-1")])
    scores = standing.rows[standing.rows["voter"] == "careful-1"]
    actual = study.voter_sections(
        record, scores, standing.weights[:0], lambda ids: dict.fromkeys(ids, "text"), "positive", 10
    )
    expected = study.voter_page(standing, "careful-1")
    assert actual[:-1] == expected[:-1]
    assert actual[-1]["answer"] == expected[-1]["answer"]
    assert f"Wrong on {(record['label'] != record['outcome']).sum()} of {len(record)}" in actual[-1]["answer"]


def test_trading_section_matches_a_manual_calculation(standing, read_table_csv):
    record = standing.record("jury")[:3]
    record = record.assign(side=[1, -1, 1], **{"return": [0.02, -0.01, -0.005]})
    sections = study.voter_sections(record, standing.rows, standing.weights[:0], lambda ids: {}, "positive", 20)
    last = read_table_csv(next(section for section in sections if section["title"] == "Following this voter")).iloc[-1]
    assert last[["before_costs", "after_costs", "always_buying"]].tolist() == pytest.approx([0.025, 0.019, 0.005])


def test_story_sections_show_text_start_price_and_tables(results):
    evidence = results.run.evidence
    story = evidence.stories.iloc[300]
    frames = (newsroom(600).votes, results.forecasts, results.outcomes)
    votes, forecasts, outcomes = (frame[frame["story"] == story["id"]] for frame in frames)
    prices = evidence.prices[evidence.prices["symbol"] == story["symbol"]]
    nearby_prices = prices[(prices["timestamp"] - story["decision_at"]).abs() < pd.Timedelta(hours=1)]
    rows = {
        "outcomes": outcomes,
        "prices": nearby_prices.rename(columns={"close": "price"}),
        "votes": votes,
        "forecasts": forecasts,
    }
    sections = study.story_sections(story, {name: frame.to_dict("records") for name, frame in rows.items()}, str)
    first_price = prices["close"][prices["timestamp"] >= story["decision_at"]].iloc[0]
    assert sections[0]["quote"] == story["text"]
    assert f"{first_price:.2f}" in sections[2]["answer"]
    assert [section["tables"][0]["total"] for section in sections[1:]] == list(map(len, rows.values()))
    empty_sections = study.story_sections(story, dict.fromkeys(rows, ()), str)
    assert all(section["missing"] for section in empty_sections[1:])


def test_feature_families_are_ranked_on_request(read_table_csv):
    results = backtest(
        newsroom(300, text_skill=1).stories,
        outcomes=newsroom(300).outcomes,
        models="none",
        rank_features="lengths,bow",
    )
    table = read_table_csv(section := build_families_section(results.run))
    assert section["terms"].keys() == {"bow", "lengths"}
    assert table[["features", "skill"]].to_numpy().tolist() == [["bow", "yes"], ["lengths", "no"]]


SPARSE_PROJECTS = {
    "one story": lambda tables: newsroom(1, days=1).tables,
    "no outcomes": lambda tables: {"stories": tables["stories"], "votes": tables["votes"]},
    "no text": lambda tables: {"votes": tables["votes"], "outcomes": tables["outcomes"]},
    "no votes": lambda tables: {**tables, "votes": None, "horizons": "5m"},
    "no words": lambda tables: {"stories": tables["stories"][["id"]].assign(text="?"), "outcomes": tables["outcomes"]},
    "one outcome": lambda tables: {**tables, "prices": None, "outcomes": tables["outcomes"].assign(label="positive")},
    "one answer": lambda tables: {**tables, "horizons": "5m", "votes": tables["votes"].assign(label="positive")},
    "twenty labels": lambda tables: newsroom(120, labels=[f"l{n}" for n in range(20)]).tables | {"prices": None},
    "all sealed": lambda tables: {**tables, "horizons": "5m", "seal_from": "2000-01-01"},
}


@pytest.mark.parametrize("case", SPARSE_PROJECTS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_sparse_project_gives_findings_or_placeholders(case):
    results = backtest(**SPARSE_PROJECTS[case](newsroom(70, days=3).tables), models="none")
    pages = study.pages(results.run, results.leaderboard)
    json.dumps(pages, allow_nan=False)
    answers = [section["answer"] for page in pages for section in page["sections"]]
    assert all(answer.endswith(".") and "nan" not in answer.split() for answer in answers), answers
    assert np.any([section.get("missing") for page in pages for section in page["sections"]])

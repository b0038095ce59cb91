import io
import itertools

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from newsjury.cli import main
from newsjury.transfer.exports import _LOADERS, TABLE_DESCRIPTIONS, get_table
from newsjury_annotation.imports import import_table
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.tables import FORMATS

TABLES = ("companies", "stories", "prices", "votes", "outcomes")
EDGE_CASE_STRINGS = [
    "=1+1",
    "<script>",
    "007",
    "NA",
    "'",
    "-1",
    "a,b",
    'say "no"',
    "1e5",
    "Société’s €2bn",
    "😀",
    "TRUE",
    "@x",
]
names = st.sampled_from(EDGE_CASE_STRINGS) | st.text("abcé09 ;_", min_size=1, max_size=6).map("k{}k".format)
texts = st.lists(names | st.sampled_from(["\n", "\t", "R&D", "a < b", "&amp;", "&lt;b&gt;"]), max_size=4).map(" ".join)
timestamps = st.integers(10**15, 17 * 10**14).map(lambda micros: pd.Timestamp(micros, unit="us", tz="UTC"))
prices = st.floats(0.001, 1e6)
slugs = map("p{}".format, itertools.count())


@st.composite
def generate_project_data(draw):
    labels = draw(st.sampled_from([("positive", "non-positive"), ("-1", "0", "+1"), ("no", "yes")]))
    label, symbol = st.sampled_from(labels), st.sampled_from(["0700", "NA", "BRK.B"])
    ids = draw(st.lists(names, min_size=1, max_size=5, unique=True))
    story = {"headline": texts, "text": texts.map("{} end".format), "published_at": st.none() | timestamps}
    story |= {"symbol": symbol | st.just(""), "label": label | st.just(""), "x_n": st.none() | st.floats(-1e9, 1e9)}
    story |= {"topics": st.sampled_from(["", "oil", "M&A|Q3 results"])}
    probability_votes = st.floats(0, 1).map(
        lambda probability: {f"p_{labels[0]}": probability, f"p_{labels[1]}": 1 - probability}
    )
    vote = {
        "group": st.sampled_from(["crowd", "=desk"]),
        "voted_at": st.none() | timestamps,
        "seconds": st.none() | prices,
    }
    pairs = draw(st.lists(st.tuples(st.sampled_from(ids), names), min_size=1, max_size=6, unique=True))
    bar = {"symbol": symbol, "timestamp": timestamps, "close": prices, "adj_close": st.none() | prices}
    outcome = {"story": st.sampled_from(ids), "target": st.sampled_from(["5m", "1h"]), "return": st.floats(-1, 1)}
    outcome |= {"known_at": st.none() | timestamps, "source": st.sampled_from(["upload", "blind"])}

    def draw_rows(fields, key):
        return draw(st.lists(st.fixed_dictionaries(fields), min_size=1, max_size=4, unique_by=key))

    return labels, {
        "companies": draw_rows({"symbol": symbol, "name": names.map("{} Ltd".format)}, lambda row: row["symbol"]),
        "stories": [{"id": key, **draw(st.fixed_dictionaries(story))} for key in ids],
        "prices": draw_rows({**bar, "series": st.just("intraday")}, lambda row: row["timestamp"]),
        "votes": [
            {"story": key, "voter": voter, **draw(st.fixed_dictionaries(vote))}
            | draw(probability_votes | st.fixed_dictionaries({"label": label}))
            for key, voter in pairs
        ],
        "outcomes": draw_rows(outcome, lambda row: (row["story"], row["target"])),
    }


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(generate_project_data())
def test_export_import_round_trip_is_lossless(make_project, format, project_data):
    labels, input_rows = project_data
    first, second = (
        make_project(next(slugs), labels=labels, positive=labels[1], timezone="Asia/Tokyo") for _ in range(2)
    )
    browser = first.create_client(role="analyst")
    for kind in TABLES:
        first.import_table(kind, pd.DataFrame(input_rows[kind]))
    for kind in TABLES:
        file = io.BytesIO(browser.get(first.get_url(f"export/{kind}.{format}")).getvalue())
        import_table(second.project, kind, file)
        reimport = import_table(first.project, kind, file)
        assert kind == "outcomes" or (reimport.added, reimport.corrected) == (0, 0)
    assert len(second.export_table("votes")) == len(input_rows["votes"])
    assert next(iter(get_table(second.project, "stories")))["id"].tolist() == [
        row["id"] for row in input_rows["stories"]
    ]
    for kind in TABLES:
        expected, actual = (
            pd.concat(get_table(project.project, kind), ignore_index=True) for project in (first, second)
        )
        if kind == "outcomes":
            expected, actual = (rows.sort_values(["story", "target"], ignore_index=True) for rows in (expected, actual))
        pd.testing.assert_frame_equal(expected, actual, rtol=1e-15, atol=1e-15)


def test_training_set_and_crowd_kit_exports_match_stored_data(make_project, monkeypatch, tmp_path):
    project, dataset = make_project(consensus=True, horizons="5m"), newsroom(40, days=1)
    for kind, rows in dataset.tables.items():
        project.import_table(kind, rows)
    project.run_training()
    monkeypatch.setattr(dataframes, "PAGE_SIZE", 15)
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    for name in ("training-set", "crowd-kit"):
        main(["export", "news", name, "-o", str(tmp_path / f"{name}.parquet")])
    training_set, votes = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("training-set", "crowd-kit"))
    assert training_set["id"].tolist() == dataset.stories["id"].tolist()
    assert training_set["label"].equals(training_set["outcome"]) and set(training_set["confidence"]) == {1}
    assert training_set["outcome"].tolist() == dataset.outcomes.set_index("story")["label"][training_set["id"]].tolist()
    assert list(votes.columns) == ["task", "worker", "label"]
    assert len(votes) == (project.export_table("votes")["label"] != "").sum() > 0


def test_export_page_lists_each_table_and_reports_missing_results(make_project):
    project = make_project()
    browser = project.create_client()
    page = browser.get(project.get_url("export/")).text
    assert set(TABLE_DESCRIPTIONS) == set(_LOADERS)
    for name in TABLE_DESCRIPTIONS:
        assert project.get_url(f"export/{name}.xlsx") in page
        response = browser.get(project.get_url(f"export/{name}.csv"), follow=True)
        assert response.streaming or "no results yet" in response.text, name

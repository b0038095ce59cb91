import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables.formats import workbooks

EDGE_CASE_TEXTS = [
    "=1+1",
    "'=1",
    "''@a",
    "-1",
    "+1",
    "'-1",
    "007",
    "NA",
    "<script>",
    "<r>&</r>",
    "_x000D_",
    'a "b", c;\td\ne',
    "😀",
]
TEXTS = st.one_of(
    st.sampled_from(EDGE_CASE_TEXTS), st.text(st.characters(codec="utf-8"), max_size=12).map("w{}w".format)
)
TIMESTAMPS = st.none() | st.integers(0, 4 * 10**15).map(lambda micros: pd.Timestamp(micros, unit="us", tz="UTC"))
NUMBERS = st.none() | st.floats(allow_nan=False, allow_infinity=False)
PROBABILITIES = st.floats(0, 1)
ROWS = {
    "stories": {
        "id": TEXTS,
        "headline": TEXTS,
        "text": TEXTS,
        "published_at": TIMESTAMPS,
        "topics": TEXTS,
        "x_a": NUMBERS,
    },
    "votes": {"story": TEXTS, "voter": TEXTS, "probability": PROBABILITIES, "group": TEXTS, "voted_at": TIMESTAMPS},
    "prices": {
        "symbol": TEXTS,
        "timestamp": st.integers(0, 17 * 10**14).map(lambda micros: pd.Timestamp(micros, unit="us", tz="UTC")),
        "close": st.floats(1e-9, 1e9),
        "series": st.sampled_from(["daily", "intraday"]),
    },
    "outcomes": {"story": TEXTS, "label": st.sampled_from(["-1", "+1", "=no"]), "known_at": TIMESTAMPS},
}


def export_table(table, file_format):
    table = table.drop(columns="line", errors="ignore")
    return b"".join(tables.write([table[:0], table[:1], table[1:]], file_format))


@pytest.mark.parametrize("file_format", tables.FORMATS)
@pytest.mark.parametrize("kind", ROWS)
@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(data=st.data())
def test_export_round_trips(read_table, kind, file_format, data):
    rows = data.draw(st.lists(st.fixed_dictionaries(ROWS[kind]), min_size=1, max_size=5))
    table = read_table(kind, pd.DataFrame(rows), skip_bad_rows=True).drop(columns="line")
    imported = read_table(kind, export_table(table, file_format), timezone="Asia/Tokyo").drop(columns="line")
    pd.testing.assert_frame_equal(imported, table, check_exact=True)


@pytest.mark.parametrize("file_format", tables.FORMATS)
def test_edge_case_and_long_texts_round_trip(read_table, file_format):
    texts = [*EDGE_CASE_TEXTS, "long text " * 20_000 + ".", "📉 " * 40_000 + "."]
    table = read_table("stories", pd.DataFrame({"id": range(len(texts)), "text": texts}))
    assert read_table("stories", export_table(table, file_format))["text"].tolist() == texts


@pytest.mark.parametrize("file_format", tables.FORMATS)
def test_empty_table_is_exported(read_table, file_format):
    data = export_table(tables.create_empty_table("votes"), file_format)
    assert not data if file_format == "jsonl" else read_table("votes", data).empty


def test_csv_escapes_formulas():
    timestamps = pd.to_datetime(["2024-03-08T16:05:00-05:00", None])
    frame = pd.DataFrame({"text": ["=1+1", "-1"], "mcc": [-0.1, np.nan], "n": [3, 4], "at": timestamps})
    assert list(csv.reader(io.StringIO(export_table(frame, "csv").decode()))) == [
        ["text", "mcc", "n", "at"],
        ["'=1+1", "-0.1", "3", "2024-03-08T21:05:00Z"],
        ["-1", "", "4", ""],
    ]


def test_workbook_has_no_formulas_and_overflows_to_further_sheets(read_table, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_SHEET_ROWS", 3)
    texts = [f"={index}+1" for index in range(5)]
    data = export_table(pd.DataFrame({"text": texts}), "xlsx")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet3.xml")
    assert read_table("stories", data)["text"].tolist() == texts


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_writer_consumes_frames_lazily(file_format):
    frames = iter([pd.DataFrame({"a": [1]})] * 3)
    assert next(tables.write(frames, file_format))
    assert len(list(frames)) == 2


def test_unknown_format_raises_before_iteration():
    with pytest.raises(InputError, match="csv, jsonl, parquet, xlsx"):
        tables.write([], "pdf")


def test_crowd_kit_export_keeps_only_label_votes(read_table):
    votes = read_table("votes", "story,voter,label,probability\n1,a,-1,\n1,b,,0.5\n")
    assert export_table(tables.to_crowd_kit(votes), "csv") == b"task,worker,label\n1,a,-1\n"

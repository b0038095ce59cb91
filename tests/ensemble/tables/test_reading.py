import io
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings

FILES = {
    "stories": 'id,text,date,symbol,topics,size\n1,"<p>a</p>\n",2024-03-18,A|B,x;y,1.5\n2,b,18.3.2024 10:00,,,\n',
    "votes": "story,voter,label,probability,voted_at,text\n1,a,yes,,1710792300,t\n1,b,,0.5,,t\n",
    "prices": "symbol,timestamp,close\nA,2024-03-18T15:00Z,1\nA,2024-03-18T15:01Z,2\n",
    "outcomes": "story,target,return,known_at\n1,1d,0.1,2024-03-18\n",
    "companies": 'Ticker,Company,Aliases\nNA,National Acme,"Nat, Acme"\n',
}


@pytest.mark.parametrize("kind", tables.KINDS)
def test_reading_is_idempotent(read_table, kind):
    table = read_table(kind, FILES[kind], timezone="Asia/Tokyo")
    pd.testing.assert_frame_equal(read_table(kind, table, timezone="Asia/Tokyo"), table)
    empty = tables.create_empty_table(kind)
    assert empty.empty
    assert empty.dtypes.to_dict() == table.dtypes[empty.columns].to_dict()
    pd.testing.assert_frame_equal(read_table(kind, empty), empty)


def test_frame_with_mixed_dtypes_is_read_without_mutation(read_table, to_iso):
    frame = pd.DataFrame(
        {
            "story": [1.0, 2.0, 3.0],
            "voter": [7, "ann", np.int64(8)],
            "label": pd.array([True, None, False], dtype="boolean"),
            "probability": np.array([np.nan, 0.1, np.nan], dtype="float32"),
            "group": pd.Categorical(["expert", None, "expert"]),
            "voted_at": pd.to_datetime(["2024-03-18 10:00"] * 3).tz_localize("Asia/Tokyo").as_unit("ns"),
            "seconds": pd.to_timedelta([1.5, None, 2], unit="s"),
        },
        index=[9, 9, 4],
    )
    original = frame.copy(deep=True)
    table = read_table("votes", frame, labels="yes,no")
    assert table[["story", "voter", "label", "group"]].to_numpy().tolist() == [
        ["1", "7", "yes", "expert"],
        ["2", "ann", "", "crowd"],
        ["3", "8", "no", "expert"],
    ]
    assert (table["probability"][1], table["seconds"][0], to_iso(table["voted_at"])[0]) == (
        0.1,
        1.5,
        "2024-03-18T01:00:00",
    )
    pd.testing.assert_frame_equal(frame, original)


def test_errors_include_file_name(tmp_path):
    path = tmp_path / ("n" * 196 + ".csv")
    with pytest.raises(InputError, match="cannot read the file"):
        tables.read("votes", path, Settings())
    path.write_text("task,worker,label\n1,a,yes\n2,a,yes\n")
    votes = tables.read("votes", str(path), Settings())
    tables.check_references(votes, {"1", "2"})
    with pytest.raises(InputError, match=f"{path.name}, line 3, column 'task': '2' is not the id of a story"):
        tables.check_references(votes, pd.Series(["1"]))


def test_skipped_rows_are_reported_with_causes(read_all):
    content = "story,voter,label\n1,a,yes\n1,b,maybe\n1,c,no,extra\n9,a,yes\n1,a,no\n1,d,no\n"
    result = read_all("votes", content, story_ids={"1"}, labels="yes,no", skip_bad_rows=True)
    assert result.tables["votes"]["voter"].tolist() == ["a", "d"]
    assert [rejection.line for rejection in result.rejected] == [3, 4, 5, 6]
    assert "'maybe' is not one of the labels" in result.rejected[0].message
    assert result.notes[-1].startswith("Bad rows left out: 4.")


def test_votes_of_skipped_story_are_dropped(read_all):
    content = "story,text,published_at,voter,label\n1,a,never,x,yes\n2,b,2024-01-01,x,yes\n"
    assert read_all("votes", content, skip_bad_rows=True).tables["votes"]["story"].tolist() == ["2"]


def test_preview_reports_missing_fields_and_keeps_file_position():
    file = io.BytesIO(b"Ref,Words,Date\n1,a,never\n2,b,\n")
    preview = tables.preview("stories", file, Settings(), row_count=1)
    assert (preview.header, preview.rows, preview.total) == (["Ref", "Words", "Date"], [["1", "a", "never"]], 2)
    assert (preview.fields["published_at"], preview.fields["text"], preview.missing) == (
        "Date",
        "",
        [("text", "headline")],
    )
    changed = Settings(columns="text=words,stories.id=Ref,published_at=,votes.label=Other")
    assert not tables.preview("stories", file, changed).missing
    assert tables.read("stories", file, changed)["id"].tolist() == ["1", "2"]


@pytest.mark.parametrize("choice", ["text=Nowhere", "colour=text", "text"])
def test_invalid_column_override_is_rejected(read_table, choice):
    with pytest.raises(InputError, match="columns"):
        read_table("stories", "text\na\n", columns=choice)


@pytest.mark.parametrize("kind", tables.KINDS)
@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_corrupted_file_is_read_or_raises_input_error(read_table, kind, file_format):
    rng = random.Random(0)
    original = b"".join(tables.write([read_table(kind, FILES[kind]).drop(columns="line")], file_format))
    fragments = [b"", b",", b'"', b"\n", b"\0", b"\xff", b"9" * 12, b"-", b":", b" ", b"[", b"{", b"null", b"|", b"e9"]
    outcomes = []
    for attempt in range(60):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(data))
            data[offset : offset + rng.randint(0, 4)] = rng.choice(fragments)
        with suppress(InputError):
            outcomes.append(set(read_table(kind, bytes(data), skip_bad_rows=attempt % 2).columns))
    assert outcomes
    assert all(columns >= set(tables.create_empty_table(kind).columns) for columns in outcomes)

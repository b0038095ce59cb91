import pickle

import pandas as pd
import pytest

from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError


def get_statuses(result):
    return {column.heading: column.status for column in result.columns}


def test_every_story_column_is_used_metadata_or_left_out(read_all):
    content = ",id,date,time,text,outlet,words,return_1d,user_id,spare\n0,s1,2024-03-18,10:00Z,a,Wire,12,0.1,007,\n"
    result = read_all("stories", content)
    assert get_statuses(result) == {
        **dict.fromkeys(["id", "date", "time", "text", "words"], "used"),
        **dict.fromkeys(["outlet", "return_1d", "user_id"], "metadata"),
        **dict.fromkeys(["Unnamed: 1", "spare"], "left_out"),
    }
    table = result.tables["stories"]
    metadata = {heading: table[name][0] for heading, name in tables.get_metadata_columns(table.columns).items()}
    assert metadata == {"outlet": "Wire", "return_1d": "0.1", "user_id": "007"}
    assert [name for name in table if name.startswith("x_")] == ["x_words"]
    assert "Left out of in.csv (empty): 'spare'." in result.notes


def test_unused_price_columns_are_named(read_all):
    result = read_all("prices", "Date,Open,Close,Volume\n2024-03-18,1,2,3\n", symbol="A", exchange="XNYS")
    assert "Left out of in.csv: 'Volume'." in result.notes


def test_votes_file_gives_metadata_only_from_per_story_columns(read_all):
    content = "story,text,outlet,browser,comment,voter,label\n1,a,Wire,x,hm,ann,up\n1,a,Wire,y,hm,bo,up\n"
    result = read_all("votes", content)
    assert tables.get_metadata_columns(result.tables["stories"].columns) == {"outlet": "meta:outlet"}
    assert [get_statuses(result)[heading] for heading in ("browser", "comment")] == ["left_out"] * 2


@pytest.mark.parametrize("heading", ["outlet", "summary", "label", "Text", "story_id", "time", "x_a", "line"])
def test_exported_metadata_reads_back_as_metadata(read_table, heading):
    table = read_table("stories", f"id,text,meta:{heading}\n1,a,Wire\n").drop(columns="line")
    exported = table.rename(columns={f"meta:{heading}": tables.get_export_heading(heading)})
    pd.testing.assert_frame_equal(read_table("stories", b"".join(tables.write([exported]))).drop(columns="line"), table)


def test_received_at_is_read(read_table, to_iso):
    table = read_table("stories", "text,date,time,received_at\na,2024-03-18,10:00Z,2024-03-18T10:07:00Z\n")
    assert to_iso(table["received_at"]) == ["2024-03-18T10:07:00"]


def test_one_error_reports_every_cause_with_row_count(read_all):
    rows = ["1,a,maybe,", "1,b,perhaps,", "1,c,yes,,extra", "9,d,yes,", "1,e,no,never", "1,,no,", "1,f,no,"]
    with pytest.raises(InputError) as exc_info:
        read_all("votes", "\n".join(["story,voter,label,voted_at", *rows]), story_ids={"1"}, labels="yes,no")
    lines = str(exc_info.value).splitlines()
    assert sorted(line.split(":")[0].split(", ")[1] for line in lines) == [f"line {n}" for n in (2, 4, 5, 6, 7)]
    assert sum("In all, 2 rows have this fault" in line and "'maybe'" in line for line in lines) == 1


def test_option_error_follows_row_errors_and_names_its_setting(read_table):
    with pytest.raises(InputError, match=r"(?s)neither text.*--date-order") as exc_info:
        read_table("stories", "id,text,date\n1,,\n2,b,03/04/2025\n")
    error = pickle.loads(pickle.dumps(exc_info.value))
    assert (error.field, error.options) == ("date_order", ("dmy", "mdy"))


def test_all_votes_export_gives_only_counted_votes(read_all):
    rows = ["1,a,no,replaced,false", "1,a,yes,counted,false", "1,b,no,excluded,false", "9,a,no,counted,true"]
    result = read_all("votes", "\n".join(["story,voter,label,status,story_excluded", *rows]), story_ids={"1"})
    assert result.tables["votes"][["story", "voter", "label"]].to_numpy().tolist() == [["1", "a", "yes"]]
    assert "Left out 2 votes whose status is 'replaced', 'excluded'." in result.notes


def test_status_column_voids_marks_or_raises(read_table):
    content = "story,voter,label,status\n1,a,no,Rejected\n1,b,no,excluded\n1,c,no,\n"
    assert read_table("votes", content)[["voter", "status"]].to_numpy().tolist() == [
        ["b", "excluded"],
        ["c", "counted"],
    ]
    with pytest.raises(InputError, match=r"line 5.*--columns status="):
        read_table("votes", content + "1,d,no,odd\n")
    assert len(read_table("votes", content + "1,d,no,odd\n", columns="status=")) == 4


def test_program_without_group_is_in_programs(read_table):
    table = read_table("votes", "story,voter,label,kind,group\n1,a,no,program,\n1,b,no,,\n1,c,no,program,desk\n")
    assert table["group"].tolist() == ["programs", "crowd", "desk"]

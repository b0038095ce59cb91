import io
import json
import zipfile

import pytest

from newsjury_ensemble.exceptions import InputError

CREATED_AT = "2024-05-01T10:00:00Z"


def make_annotation(person, label):
    result = [{"from_name": "mood", "value": {"choices": [label]}}] if label else []
    return {
        "completed_by": person,
        "result": result,
        "was_cancelled": not label,
        "created_at": CREATED_AT,
        "lead_time": 4,
    }


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_doccano_export(*labels):
    rows = [
        {"id": 50 + index, "story_id": f"0{index}", "text": f"t{index}", "label": label, "Comments": []}
        for index, label in labels
    ]
    return "\n".join(map(json.dumps, rows))


EXPORTS = {
    "label studio": json.dumps(
        [
            {
                "id": 51,
                "data": {"id": "01", "text": "t1"},
                "annotations": [make_annotation(7, "up"), make_annotation(8, "down")],
            },
            {"id": 52, "data": {"id": "02", "text": "t2"}, "annotations": [make_annotation(7, None)]},
        ]
    ),
    "label studio, flat": "annotation_id,annotator,created_at,id,lead_time,sentiment,story_id,text\n"
    f"1,7,{CREATED_AT},51,4,up,01,t1\n2,8,{CREATED_AT},51,4,down,01,t1\n,,,52,,,02,t2\n",
    "doccano": make_zip(
        {
            "7.jsonl": make_doccano_export((1, ["up"]), (2, [])),
            "8.jsonl": make_doccano_export((1, ["down"])),
            "__MACOSX/._7.jsonl": "\0",
        }
    ),
    "mechanical turk": "Title,AssignmentId,WorkerId,AssignmentStatus,Input.id,Input.text,Answer.mood,Approve\n"
    "Rate,a,7,Approved,01,t1,up\nRate,b,8,Submitted,01,t1,down\nRate,c,9,Rejected,02,t2,up\n",
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_export_gives_votes_and_stories(read_all, tool):
    frames = read_all("votes", EXPORTS[tool], story_ids=[]).tables
    assert list(frames) == ["stories", "votes"]
    assert frames["votes"][["story", "voter", "label"]].to_numpy().tolist() == [["01", "7", "up"], ["01", "8", "down"]]
    assert frames["stories"][["id", "headline", "text"]].to_numpy().tolist() == [["01", "", "t1"], ["02", "", "t2"]]
    assert frames["stories"]["published_at"].isna().all()


@pytest.mark.parametrize("tool", EXPORTS)
def test_votes_do_not_become_true_labels_of_stories(read_table, tool):
    table = read_table("stories", EXPORTS[tool])
    assert table[["id", "label"]].to_numpy().tolist() == [["01", ""], ["02", ""]]
    assert not [name for name in table if name.startswith("x_")]


def test_tool_id_is_not_used_as_story_id(read_table):
    votes = read_table("votes", "annotation_id,annotator,id,sentiment,text\n1,7,51,up,Acme rises\n")
    assert votes["story"].tolist() == read_table("stories", "text\nAcme rises\n")["id"].tolist()


def test_answer_column_is_detected_by_its_labels(read_table):
    content = "annotation_id,annotator,id,outlook,source,text\n1,7,51,Up,wire,a\n"
    assert read_table("votes", content, labels="up,down")["label"].tolist() == ["up"]


def test_error_location_includes_archive_member(read_table):
    with pytest.raises(InputError, match=r"in.csv/8.jsonl, line 1, column 'label': 'up\|down'"):
        read_table(
            "votes",
            make_zip(
                {"7.jsonl": make_doccano_export((1, ["up"])), "8.jsonl": make_doccano_export((1, ["up", "down"]))}
            ),
            labels="up,down",
        )


def test_archive_member_is_selected_by_table_kind(read_table):
    archive = make_zip({"a/stories.csv": "id,text\n1,a\n", "a/votes.csv": "story,voter,label\n1,ann,up\n"})
    assert read_table("votes", archive)["voter"].tolist() == ["ann"]
    with pytest.raises(InputError, match="inside archives"):
        read_table("votes", make_zip({"inner.zip": archive}))


def make_renamed_export(control, is_flat):
    if is_flat:
        rows = [{"annotation_id": 1, "annotator": 7, "text": "t", "mood": "up"}]
        return json.dumps([*rows, {"annotation_id": 2, "annotator": 8, "text": "t", control: "down"}])
    annotations = [make_annotation(7, "up"), make_annotation(8, "down")]
    annotations[1]["result"][0]["from_name"] = control
    return json.dumps([{"data": {"text": "t"}, "annotations": annotations}])


@pytest.mark.parametrize("is_flat", [False, True])
def test_renamed_control_loses_no_vote(read_table, is_flat):
    assert read_table("votes", make_renamed_export("Mo_od", is_flat))["voter"].tolist() == ["7", "8"]
    with pytest.raises(InputError, match=r"the vote is under '.*mood', but others are under '.*sentiment'"):
        read_table("votes", make_renamed_export("sentiment", is_flat))
    column = "mood" if is_flat else "Answer.mood"
    assert read_table("votes", make_renamed_export("sentiment", is_flat), columns=f"label={column}")[
        "voter"
    ].tolist() == ["7"]


def test_archive_with_missing_bytes_is_rejected(read_table):
    archive = make_zip({"votes.csv": "story,voter,label\n1,ann,up\n"})
    with pytest.raises(InputError, match="damaged"):
        read_table("votes", archive[:40] + archive[50:])

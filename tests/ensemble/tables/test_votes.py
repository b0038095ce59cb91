import pytest

from newsjury_ensemble.exceptions import InputError

THREE_LABELS = "positive,neutral,negative"


def make_votes(*labels):
    return "story,voter,label\n" + "".join(f"{index},ann,{label}\n" for index, label in enumerate(labels))


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["POS", "Bearish", "Neutral."], {"labels": THREE_LABELS}, ["positive", "negative", "neutral"]),
        (["+1", "-1", "0"], {"labels": THREE_LABELS}, ["positive", "negative", "neutral"]),
        (["1", "0", "Non Positive"], {"labels": "positive,non-positive"}, ["positive", *["non-positive"] * 2]),
        (["TRUE", "n", "1.0"], {"labels": "yes,no"}, ["yes", "no", "yes"]),
        (["1", "-1"], {"labels": "+1,-1"}, ["+1", "-1"]),
        (["2", "0"], {"labels": THREE_LABELS, "label_map": "2=positive,0=negative"}, ["positive", "negative"]),
        (["Up", "up", "up", "none"], {}, ["up", "up", "up", "none"]),
    ],
)
def test_labels_are_matched(read_table, values, options, expected):
    assert read_table("votes", make_votes(*values), **options)["label"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_votes("positive", "great"), "line 3, column 'label': 'great' is not one of the labels"),
        (make_votes("0", "1"), "line 2.*--label-map"),
        ("story,voter,label\n1,a,positive\n1,a,negative\n", "line 3, column 'label': line 2 has a vote"),
        ("story,voter,label\n1,,positive\n", "line 2, column 'voter': the voter is missing"),
        ("story,voter,label\n1,Jury,positive\n", "newsjury computes"),
        ("story,voter,label\n1,model:lr,positive\n", "newsjury computes"),
        ("story,voter,probability\n1,a,70\n", "between 0 and 1"),
        ("story,voter,probability\n1,a,0.7\n", "p_<label>"),
        ("story,voter,p_positive,p_neutral\n1,a,0.7,0.7\n", "sum to 1.4"),
        ("story,voter,p_positive,p_other\n1,a,0.7,0.3\n", "'p_other' has no label"),
        ("story,who,label\n1,a,positive\n", "no voter column"),
    ],
)
def test_invalid_vote_is_rejected(read_table, content, message):
    with pytest.raises(InputError, match=message):
        read_table("votes", content, labels=THREE_LABELS)


def test_probability_that_contradicts_label_is_rejected(read_table):
    with pytest.raises(InputError, match="contradicts"):
        read_table("votes", "story,voter,label,probability\n1,a,no,0.9\n", labels="yes,no")


def test_label_and_probability_votes_share_a_file(read_table):
    table = read_table(
        "votes", "task,worker,label,p_Positive,p_neg\n1,a,neutral,,\n1,b,,70%,0.3\n1,c,,,\n", labels=THREE_LABELS
    )
    assert table["label"].tolist() == ["neutral", ""]
    assert table.loc[1, ["p_positive", "p_neutral", "p_negative"]].tolist() == [0.7, 0, 0.3]
    assert table.loc[0, ["group", "kind"]].tolist() == ["crowd", "person"]


@pytest.mark.parametrize("labels", ["", THREE_LABELS])
def test_wide_table_gives_one_voter_per_column(read_all, labels):
    content = (
        "id,date,text,source,Ann,Bo,majority,gold\n"
        "1,2024-03-18T10:00Z,a,wire,positive,negative,positive,positive\n"
        "2,2024-03-18T11:00Z,b,wire,,positive,positive,\n"
    )
    frames = read_all("votes", content, labels=labels).tables
    assert frames["votes"][["story", "voter", "label"]].to_numpy().tolist() == [
        ["1", "Ann", "positive"],
        ["1", "Bo", "negative"],
        ["2", "Bo", "positive"],
    ]
    assert frames["votes"]["voted_at"].isna().all()
    assert frames["stories"]["published_at"].notna().all()
    assert frames["stories"]["label"].tolist() == ["positive", ""]


@pytest.mark.parametrize("kind", ["stories", "votes"])
@pytest.mark.parametrize("cells", [("Bullish", "Somewhat-Bearish"), ("0.4", "-0.2")])
def test_vendor_sentiment_is_vote_and_not_true_label(read_all, kind, cells):
    content = "title,sentiment\na,{}\nb,{}\n".format(*cells)
    frames = read_all(kind, content, labels=THREE_LABELS, voter_columns="acme=sentiment").tables
    assert frames["votes"]["story"].tolist() == frames["stories"]["id"].tolist()
    column, expected = ("score", [0.4, -0.2]) if cells[0] == "0.4" else ("label", ["positive", "negative"])
    assert frames["votes"][column].tolist() == expected
    assert frames["votes"].loc[0, ["voter", "kind"]].tolist() == ["acme", "program"]
    assert frames["stories"]["label"].tolist() == ["", ""]

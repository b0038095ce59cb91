import pytest

from newsjury_ensemble.exceptions import InputError


def test_return_targets_use_return_labels(read_table):
    content = "story,target,label,return\n1,,Good,\n1,5 min,,0.01\n1,1D,,0\n2,1d,down,\n3,1d,,\n"
    table = read_table("outcomes", content, labels="good,bad,mixed")
    assert table["target"].tolist() == ["label", "5m", "1d", "1d"]
    assert table["label"].tolist() == ["good", "positive", "non-positive", "non-positive"]
    assert set(table["source"]) == {"upload"}


def test_each_source_keeps_its_outcome(read_table):
    assert len(read_table("outcomes", "story,label,source\n1,yes,ruling\n1,no,blind\n")) == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,soon,yes,", "column 'target'"),
        ("1,1d,positive,-0.1", "contradicts"),
        ("1,,,0.1", "without a horizon"),
        ("1,,yes,\n1,label,no,", "line 3.*line 2 has an outcome"),
    ],
)
def test_invalid_outcome_is_rejected(read_table, rows, message):
    with pytest.raises(InputError, match=message):
        read_table("outcomes", f"story,target,label,return\n{rows}\n", labels="yes,no")

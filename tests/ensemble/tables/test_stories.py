import pytest

from newsjury_ensemble.exceptions import InputError


def test_ids_and_tickers_stay_text(read_table):
    table = read_table("stories", "id,symbol,text\n000123,0700,a\n123,NA,b\n9223372036854775809,nan,c\n")
    assert table["id"].tolist() == ["000123", "123", "9223372036854775809"]
    assert table["symbol"].tolist() == ["0700", "NA", "nan"]


def test_missing_id_is_hash_of_text_time_and_symbol(read_table):
    first = read_table(
        "stories", "text,date,symbol\na,2024-03-18T10:00Z,A\na,2024-03-18T10:00Z,B\na,2024-03-18T11:00Z,A\n"
    )
    second = read_table("stories", "Ticker;Body;Published\nA;a;18.03.2024 12:00 CET\n")
    assert first["id"].is_unique
    assert second["id"][0] == first["id"][2]


@pytest.mark.parametrize("rows", ['7,a,"A, B"', "7,a,A|B", "7,a,$A $B", "7,a,\"['A', 'B']\"", "7,a,A\n7,a,B"])
def test_several_symbols_give_one_story_each(read_table, rows):
    table = read_table("stories", f"id,text,symbols\n{rows}\n8,b,A\n")
    assert table[["id", "symbol"]].to_numpy().tolist() == [["7:A", "A"], ["7:B", "B"], ["8", "A"]]


def test_duplicates_are_dropped_and_conflicts_rejected(read_table):
    table = read_table("stories", "id,text\n1,a\n1,a\n")
    assert len(table) == 1
    assert table.attrs["notes"] == ["Left out 1 row that repeated an earlier one."]
    with pytest.raises(InputError, match="line 4, column 'text': line 2 has the same id"):
        read_table("stories", "id,text\n1,a\n2,b\n1,c\n")


def test_conflicting_labels_of_duplicate_text_are_cleared(read_table):
    table = read_table("stories", "Sales rose .@positive\r\nMail a@b.c now .@neutral\r\nSales rose .@neutral\r\n")
    assert table[["text", "label"]].to_numpy().tolist() == [["Sales rose .", ""], ["Mail a@b.c now .", "neutral"]]
    assert "lines 1, 3" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>Up <b>5%</b></p><script>x()</script><p>S&amp;P</p>", "Up 5%\nS&P"),
        ("&lt;p&gt;S&amp;amp;P&#039;s&lt;/p&gt;", "S&P's"),
        *((text, text) for text in ("<script>alert(1)</script>", "Acme <ACME.N> up", "a <b and c> d", "?a=1&copy=2")),
    ],
)
def test_html_is_stripped_and_similar_text_is_preserved(read_table, markup, expected):
    assert read_table("stories", f"id,text\n1,{markup}\n")["text"][0] == expected


def test_numeric_columns_are_kept_unless_they_may_be_hindsight(read_table):
    table = read_table("stories", "text,Word Count,user_id,return_1d,x_past_return,source\na,12,7,0.1,0.2,wire\n")
    assert [name for name in table if name.startswith("x_")] == ["x_word_count", "x_past_return"]
    assert "'return_1d'" in table.attrs["notes"][0]


def test_sentiment_score_is_numeric_column(read_table):
    table = read_table("stories", "text,sentiment\na,0.25\n")
    assert (table["label"][0], table["x_sentiment"][0]) == ("", 0.25)

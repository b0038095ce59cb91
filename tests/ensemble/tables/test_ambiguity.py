"""Files in unknown layouts where a guess would change a result, and files that exceed a limit."""

import gzip
import io
import json

import pytest

from newsjury_ensemble import InputError, Settings, backtest, tables


def make_votes(*labels):
    return "story,voter,label\n" + "".join(f"{index},ann,{label}\n" for index, label in enumerate(labels))


@pytest.mark.parametrize(
    ("rare", "frequent"), [("postive", "positive"), ("pos", "positive"), ("yse", "yes"), ("biasd", "biased")]
)
def test_rare_spelling_requires_label_map(read_table, rare, frequent):
    content = make_votes(*[frequent, "other"] * 20, rare)
    with pytest.raises(InputError, match=f"line 42.*--label-map '{rare}={frequent}'") as exc_info:
        read_table("votes", content)
    merged, separate = (
        set(read_table("votes", content, label_map=option)["label"]) for option in exc_info.value.options
    )
    assert (merged, separate) == ({frequent, "other"}, {frequent, "other", rare})


@pytest.mark.parametrize(
    ("rare", "frequent"),
    [
        ("negative", "positive"),
        ("non-positive", "positive"),
        ("unlikely", "likely"),
        ("class2", "class1"),
        ("B", "A"),
        ("strongly disagree", "strongly agree"),
        ("Somewhat-Bearish", "Somewhat-Bullish"),
    ],
)
def test_rare_distinct_label_is_kept(read_table, rare, frequent):
    assert set(read_table("votes", make_votes(*[frequent] * 20, rare))["label"]) == {rare, frequent}


@pytest.mark.parametrize("label", ["up|up", '"[{""label"": ""up""}]"'])
def test_list_does_not_become_a_label(read_table, label):
    with pytest.raises(InputError, match="not one label"):
        read_table("votes", make_votes(label))


@pytest.mark.parametrize(
    ("kind", "content", "column", "expected"),
    [
        ("stories", "text,crawled\na,2024-06-04T10:00Z\n", "published_at", ["2024-06-04 10:00:00+00:00"]),
        ("stories", "text,created_utc\na,1717495200\n", "published_at", ["2024-06-04 10:00:00+00:00"]),
        ("outcomes", "story,label,settled\n1,yes,4 June 2024 10:00 UTC\n", "known_at", ["2024-06-04 10:00:00+00:00"]),
        ("votes", "id,post_id,worker,label\n1,p,a,up\n2,p,b,up\n3,q,a,up\n4,q,b,up\n", "story", list("ppqq")),
        ("votes", "story,voter,sentiment,vote\n1,a,positive,negative\n", "label", ["positive"]),
    ],
)
def test_unused_candidate_column_requires_override(read_table, kind, content, column, expected):
    with pytest.raises(InputError, match="--columns") as exc_info:
        read_table(kind, content)
    first, second = (
        read_table(kind, content, columns=option)[column].map(str).tolist() for option in exc_info.value.options
    )
    assert first == expected != second


def test_json_with_several_suitable_lists_requires_sheet(read_all):
    content = json.dumps({"train": [{"text": "a"}, {"text": "b"}], "test": [{"text": "c"}], "authors": [{"age": 3}]})
    with pytest.raises(InputError, match=r"'test', 'train'.*--sheet"):
        read_all("stories", content)
    result = read_all("stories", content, sheet="test")
    assert result.tables["stories"]["text"].tolist() == ["c"]
    assert "Left out of in.csv (another list): 'authors', 'train'." in result.notes


def test_vendor_scores_beside_news_are_not_guessed_to_be_votes():
    source = io.BytesIO(b"title,title_sentiment,body_sentiment\nAcme rises,positive,positive\n")
    assert tables.guess_kind(source, Settings(), name="news.csv") == "stories"


def test_expansion_by_symbols_is_limited(read_table):
    symbols = "|".join(f"S{index}" for index in range(200))
    content = "id,symbol,text\n" + "".join(f"{index},{symbols},{'a' * 100_000}\n" for index in range(25))
    with pytest.raises(InputError, match="for each symbol would add 479 MB, which is over the limit of 256 MB"):
        read_table("stories", gzip.compress(content.encode()))


def test_expansion_by_votes_is_limited(read_table):
    lists = {"annotators": [f"a{index}" for index in range(3000)], "annotations": ["up"] * 3000}
    with pytest.raises(InputError, match="for each vote"):
        read_table("votes", json.dumps([{"text": "a" * 100_000, **lists}]))


@pytest.mark.parametrize(("story_count", "topic_count", "pattern"), [(1, 101, "100 topics"), (501, 100, "50,000")])
def test_topic_count_is_limited(read_table, story_count, topic_count, pattern):
    rows = (f"t{row}," + "|".join(f"{row}-{index}" for index in range(topic_count)) for row in range(story_count))
    with pytest.raises(InputError, match=f"limit of {pattern}"):
        read_table("stories", "\n".join(["text,topics", *rows]))


def test_horizon_count_is_limited(read_table):
    horizons = [f"{minutes}m" for minutes in range(1, 52)]
    with pytest.raises(InputError, match="limit of 50"):
        backtest(io.BytesIO(b"text\na\n"), horizons=horizons)
    with pytest.raises(InputError, match="limit of 50"):
        read_table("outcomes", "story,target,return\n" + "".join(f"1,{horizon},0.1\n" for horizon in horizons))


@pytest.mark.parametrize("symbol", ["ACME.", "ＡＣＭＥ"])
def test_mistyped_price_symbol_is_rejected(read_table, symbol):
    rows = (f"{name},2024-06-04T14:0{minute}Z,10" for minute, name in enumerate(["ACME", symbol, "ACME"]))
    with pytest.raises(InputError, match=r"line 3.*more frequent symbol"):
        read_table("prices", "\n".join(["symbol,timestamp,close", *rows]))


def test_demographic_survey_column_is_not_a_story(read_all):
    header = "Name,What is your age,Acme lifts its forecast,Bolt closes a plant"
    result = read_all("votes", f"{header}\nAnn,25-34,up,down\nBo,35-44,up,up\n")
    assert result.tables["stories"]["text"].tolist() == header.split(",")[2:]
    assert "Left out of in.csv: 'What is your age'." in result.notes

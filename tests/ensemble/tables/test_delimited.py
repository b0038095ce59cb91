import gzip
from functools import partial

import pytest

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables import limits

CLEAN = "id,text\n1,Société’s €2bn\n2,Second\n"
# Contents become test ids, which must be the same in every pytest worker, so gzip's header holds no time.
compress = partial(gzip.compress, mtime=0)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        compress(CLEAN.encode("utf-16")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,\n", ",\n", "\n  \n")),
        "News\nExported on Monday, by the desk\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("id,text", " Story ID ,BODY"),
        CLEAN.replace("2,", "id,text\n2,"),
        CLEAN.rstrip(),
        'id, text\n"1", "Société’s €2bn"\n"2", "Second"\n',
        "id,text\n1,Société’s €2bn,\n2,Second,\n",
        "id,text,topics\n1,Société’s €2bn\n2,Second\n",
    ],
)
def test_encodings_and_dialects_give_same_table(read_table, content):
    assert read_table("stories", content)[["id", "text"]].to_numpy().tolist() == [
        ["1", "Société’s €2bn"],
        ["2", "Second"],
    ]


def test_comma_is_literal_in_semicolon_file(read_table):
    assert read_table("stories", "id;text\n1;up 1,5%\n")["text"].tolist() == ["up 1,5%"]


def test_tab_separated_file_allows_literal_quotes(read_table):
    assert read_table("stories", 'id\ttext\n1\t"No," he said\n2\t"Open\n')["text"].tolist() == [
        '"No," he said',
        '"Open',
    ]


def test_line_numbers_include_titles_blank_rows_and_line_breaks(read_table):
    assert read_table("stories", 'Title\nid,text\n1,"two\r\nlines"\n\n2,b\n')["line"].tolist() == [3, 6]
    assert read_table("stories", "Title\nid,text\n1,a\n\n2,b\n")["line"].tolist() == [3, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,a\n2,up, then down\n", "in.csv, line 3: the row has 3 fields, but the header has 2"),
        ("id,text,label\n1,up, then down,\n2,b,\n", "line 2: the row has 4 fields"),
        ('id,text\n1,a\n2,"never closed\n3,c\n', "line 3: .*never closed"),
        ('id,text\n1,"No," he said\n', "line 2: .*not doubled"),
        ("id,text,topics\n1,a,b\n2,cut sho", "line 3: the row has 2 fields"),
        ("id,text,text\n1,a,b\n", "two columns are headed 'text'"),
        ("a,b\n1,2\n", "no text or headline column among 'a', 'b'.*--columns text="),
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a supported format"),
        (compress(CLEAN.encode())[:-9], "damaged or cut short"),
        ("id,text\n1.23457E+18,a\n", "line 2, column 'id'.*lost digits"),
    ],
)
def test_error_names_location_and_cause(read_table, content, message):
    with pytest.raises(InputError, match=message):
        read_table("stories", content)


@pytest.mark.parametrize("quote", ["", '"'])
def test_long_fields_are_read_up_to_the_limit(read_table, quote):
    assert len(read_table("stories", f"id,text\n1,{quote}{'é' * 200_000}{quote}\n")["text"][0]) == 200_000
    with pytest.raises(InputError, match=r"line 2.*limit of 1,000,000 characters"):
        read_table("stories", f"id,text\n1,{quote}{'a' * 1_000_002}{quote}\n")


def test_compressed_and_uncompressed_sizes_are_limited(read_table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacked file is larger than the limit of 1 MB"):
        read_table("stories", gzip.compress(b"text\n" * 300_000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="the file is larger than the limit of 1 MB"):
        read_table("stories", b"text\n" * 300_000)


def test_headerless_file_is_read_by_position(read_table):
    table = read_table("stories", "neutral,First\npositive,Second\n", columns="label=1,text=2")
    assert table[["text", "label"]].to_numpy().tolist() == [["First", "neutral"], ["Second", "positive"]]

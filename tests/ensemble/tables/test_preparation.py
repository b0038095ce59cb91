import pandas as pd
import pytest

from newsjury_ensemble import tables

COMPANIES = """symbol,name,aliases
ACME,"Acme Holdings, Inc.",Roadrunner
BOR,Société Borealis SA,Borealis
TGT,Target Corp,
DB,Dunmore Bank plc,Dunmore
0700,Everline Ltd,
"""


@pytest.fixture
def prepare_stories(read_table):
    companies = read_table("companies", COMPANIES)
    return lambda **columns: tables.prepare_stories(read_table("stories", pd.DataFrame(columns)), companies)


@pytest.mark.parametrize(
    ("headline", "text", "symbol"),
    [
        ("Acme's profit doubles", "", "ACME"),
        ("Roadrunner sales slow", "", "ACME"),
        ("SOCIÉTÉ BOREALIS CUTS JOBS", "", "BOR"),
        ("Dunmore upgrades Acme", "", "ACME"),
        ("Dunmore Bank Raises Price Target On Borealis", "", "BOR"),
        ("Oil will rise, say analysts at Dunmore", "", ""),
        ("Dunmore says its profit fell", "", "DB"),
        ("Acme sues Borealis", "", "ACME"),
        ("Inflation is above target", "", ""),
        ("Long $acme", "", "ACME"),
        ("Games maker (HKEX: 0700) gains", "", "0700"),
        ("Profit doubles", "Borealis lost a client to Acme <ACME.N>. Acme was glad.", "ACME"),
    ],
)
def test_symbol_is_inferred_from_subject_company(prepare_stories, headline, text, symbol):
    table = prepare_stories(headline=[headline], text=[text])
    assert (table["symbol"][0], table["roundup"][0]) == (symbol, False)


def test_existing_symbol_is_preserved(prepare_stories):
    assert prepare_stories(headline=["Acme rises"], symbol=["BOR"])["symbol"].tolist() == ["BOR"]


def test_round_ups_are_flagged(prepare_stories):
    headlines = ["Acme, Borealis, Target and Everline report", "Stocks to watch: Acme", "Results are out"]
    table = prepare_stories(headline=headlines, symbol=["", "", "A,B,C,D"])
    assert table["roundup"].all()
    assert table["symbol"][:2].tolist() == ["", ""]


def test_duplicate_references_earliest_story_with_same_symbol(prepare_stories):
    table = prepare_stories(
        id=["late", "early", "other"],
        text=["RT @desk: Profit doubles!", "Profit doubles", "Profit doubles"],
        symbol=["A", "A", "B"],
        published_at=["2024-03-19", "2024-03-18", "2024-03-20"],
    )
    assert table["repeat_of"].tolist() == ["early", "", ""]


def test_empty_table_is_accepted():
    assert tables.prepare_stories(tables.create_empty_table("stories"), tables.create_empty_table("companies")).empty

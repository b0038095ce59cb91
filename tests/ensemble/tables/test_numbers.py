import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble.exceptions import InputError


@pytest.fixture(scope="module")
def parse_numbers(read_table):
    def parse_cells(*cells, separator=",", **options):
        rows = "".join(f'{index}{separator}"{cell}"\n' for index, cell in enumerate(cells))
        return read_table("stories", f"text{separator}x_size\n{rows}", **options)["x_size"].tolist()

    return parse_cells


@pytest.mark.parametrize(
    "cell",
    [
        "-1234.5",
        "-1,234.50",
        "-1.234,5",
        "−1 234,5",
        "-1'234.5",
        "($1,234.5)",
        "-1\u202f234,50 €",
        "1234.5-",
        "$-1234.5",
    ],
)
def test_number_formats_parse_to_same_value(parse_numbers, cell):
    assert parse_numbers(cell) == [-1234.5]


def test_percent_sign_divides_by_100(parse_numbers):
    assert parse_numbers("70%", "2,5 %") == [0.7, 0.025]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "€{}", "{} USD"]),
    st.sampled_from(",;"),
)
def test_formatted_amounts_round_trip(parse_numbers, cents, marks, currency, separator):
    cells = [currency.format(f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks))) for cent in cents]
    assert parse_numbers(*cells, separator=separator) == [cent / 100 for cent in cents]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_ambiguous_decimal_mark_requires_option(parse_numbers, cell, separator):
    with pytest.raises(InputError, match=r"line 2, column 'x_size'.*--decimal"):
        parse_numbers(cell, separator=separator)


def test_column_or_option_determines_decimal_mark(parse_numbers):
    assert parse_numbers("1,234", "0,5") == [1.234, 0.5]
    assert parse_numbers("1,234", "0.5") == [1234, 0.5]
    assert parse_numbers("1.234", decimal="comma") == [1234]
    assert parse_numbers("1.234") == [1.234]


@pytest.mark.parametrize("cell", ["inf", "1e999", "about 3", "#DIV/0!", "1,5", "1.2.3"])
def test_non_numeric_value_is_rejected(parse_numbers, cell):
    with pytest.raises(InputError, match=r"line 4.*not a number"):
        parse_numbers("1.5", "2.5", cell)

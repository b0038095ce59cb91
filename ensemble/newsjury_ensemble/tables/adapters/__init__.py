"""Adapters for the layouts of vendors and labelling tools. A new one is a function and a row in `ADAPTERS`.

An adapter returns None for a table in another layout. Otherwise it returns the table, with the fields that its layout
fixes in `fields` and the layout's own columns in `hidden`. Other columns are mapped by heading.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from newsjury_ensemble.tables.adapters import crowd_platforms, labelling_tools, news_vendors, price_vendors
from newsjury_ensemble.tables.base import RawTable, ReadContext


class Adapter(NamedTuple):
    """A layout's display name, the kinds of table that it can hold, and its adapter function."""

    name: str
    kinds: tuple[str, ...]
    adapt_table: Callable[[RawTable], RawTable | None]


_PRICES, _STORIES, _VOTES = ("prices",), ("stories",), ("votes",)
ADAPTERS = (
    Adapter("Label Studio", _STORIES + _VOTES, labelling_tools.adapt_label_studio),
    Adapter("Mechanical Turk", _STORIES + _VOTES, crowd_platforms.adapt_mechanical_turk),
    Adapter("doccano", _STORIES + _VOTES, labelling_tools.adapt_doccano),
    Adapter("Prodigy", _STORIES + _VOTES, labelling_tools.adapt_prodigy),
    Adapter("CrowdFlower", _STORIES + _VOTES, crowd_platforms.adapt_crowdflower),
    Adapter("Toloka", _STORIES + _VOTES, crowd_platforms.adapt_toloka),
    Adapter("Argilla", _STORIES + _VOTES, labelling_tools.adapt_argilla),
    Adapter("Potato", _STORIES + _VOTES, labelling_tools.adapt_potato),
    Adapter("LeWiDi", _STORIES + _VOTES, crowd_platforms.adapt_lewidi),
    Adapter("Alpha Vantage", _STORIES + _VOTES, news_vendors.adapt_alpha_vantage),
    Adapter("a survey form", _VOTES, crowd_platforms.adapt_survey_form),
    Adapter("X (Twitter)", _STORIES, news_vendors.adapt_twitter),
    Adapter("GDELT", _STORIES, news_vendors.adapt_gdelt),
    Adapter("numbered headlines", _STORIES, news_vendors.adapt_numbered_headlines),
    Adapter("yfinance", _PRICES, price_vendors.adapt_yfinance),
    Adapter("MetaTrader", _PRICES, price_vendors.adapt_metatrader),
    Adapter("Alpaca", _PRICES, price_vendors.adapt_alpaca),
    Adapter("Polygon or Alpaca", _PRICES, price_vendors.adapt_one_letter_bars),
    Adapter("CryptoDataDownload", _PRICES, price_vendors.adapt_crypto_data_download),
    Adapter("CRSP", _PRICES, price_vendors.adapt_crsp),
)
# For tools that nest their votes: what turns a JSON record into flat rows, by a key that such a record has.
_RECORD_EXPANDERS = {
    "annotations": labelling_tools.expand_label_studio_task,
    "completed_by": labelling_tools.expand_label_studio_annotation,
    "responses": labelling_tools.expand_argilla_record,
}


def expand_record(context: ReadContext, record: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the flat rows of a tool's nested `record`, or None for any other record."""
    for key, expand in _RECORD_EXPANDERS.items():
        if key in record and (rows := expand(context, record)) is not None:
            return rows
    return None


def apply_adapter(table: RawTable) -> RawTable:
    """Return `table` as the first matching adapter converts it, with that adapter's name in `layout_name`."""
    for adapter in ADAPTERS:
        if table.context.kind in adapter.kinds and (adapted := adapter.adapt_table(table)) is not None:
            adapted.layout_name = adapter.name
            table.context.add_note(f"{table.context.name} was read in the layout of {adapter.name}.")
            return adapted
    return table

"""Table import and export. One reader serves the web site, the command line, the API and `backtest`."""

from newsjury_ensemble.tables.base import Rejection
from newsjury_ensemble.tables.column_usage import ColumnUse
from newsjury_ensemble.tables.columns import KINDS
from newsjury_ensemble.tables.formats import Source
from newsjury_ensemble.tables.metadata import METADATA_PREFIX, get_export_heading, get_metadata_columns
from newsjury_ensemble.tables.preparation import find_companies, find_duplicates, prepare_stories
from newsjury_ensemble.tables.reading import (
    ReadResult,
    check_references,
    create_empty_table,
    guess_kind,
    preview,
    read,
    read_all,
)
from newsjury_ensemble.tables.stories import require_story_zone
from newsjury_ensemble.tables.writing import FORMATS, to_crowd_kit, write

__all__ = [
    "FORMATS",
    "KINDS",
    "METADATA_PREFIX",
    "ColumnUse",
    "ReadResult",
    "Rejection",
    "Source",
    "check_references",
    "create_empty_table",
    "find_companies",
    "find_duplicates",
    "get_export_heading",
    "get_metadata_columns",
    "guess_kind",
    "prepare_stories",
    "preview",
    "read",
    "read_all",
    "require_story_zone",
    "to_crowd_kit",
    "write",
]

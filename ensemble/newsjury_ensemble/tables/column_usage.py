"""Report how each column of a file was handled: used, kept as metadata, or left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from newsjury_ensemble.tables.base import RawTable, ReadContext, quote_values


@dataclass(frozen=True)
class ColumnUse:
    """How one column of a file was handled."""

    heading: str
    status: Literal["used", "metadata", "left_out"]
    detail: str = ""
    """For a used column, the fields that it gave. For one that was left out, the cause, if there is a specific one."""


def get_used_headings(table: RawTable) -> dict[str, str]:
    """Return the field that each heading of `table` contributes to."""
    # A time of day is used only if `read_times` has joined it to a date, which records it as a source.
    fields = [(name, heading) for name, heading in table.fields.items() if name != "clock"]
    return {source: name for name, heading in fields for source in table.context.get_source_headings(heading)}


def get_column_usage(context: ReadContext, header: list[str], raw_tables: Iterable[RawTable]) -> list[ColumnUse]:
    """Return one entry for each heading of `header`, and for each JSON list that was not read."""
    used: dict[str, dict[str, None]] = {}
    for table in raw_tables:
        for heading, name in get_used_headings(table).items():
            used.setdefault(heading, {})[name] = None
    metadata = {source for heading in context.metadata_headings for source in context.get_source_headings(heading)}
    uses = {heading: ColumnUse(heading, "metadata") for heading in metadata}
    uses |= {heading: ColumnUse(heading, "used", ", ".join(names)) for heading, names in used.items()}
    causes = dict.fromkeys(header, "") | context.omission_causes
    return [uses.get(heading, ColumnUse(heading, "left_out", cause)) for heading, cause in causes.items()]


def note_unused_columns(context: ReadContext, columns: list[ColumnUse]) -> None:
    """Add one note for the metadata `columns`, and one for each cause of omission."""
    if metadata := [column.heading for column in columns if column.status == "metadata"]:
        context.add_note(f"Kept as metadata: {quote_values(metadata)}.")
    omitted = [column for column in columns if column.status == "left_out"]
    for cause in dict.fromkeys(column.detail for column in omitted):
        headings = quote_values([column.heading for column in omitted if column.detail == cause])
        context.add_note(f"Left out of {context.name}{f' ({cause})' if cause else ''}: {headings}.")

"""Assign a raw table's columns to fields, and split it into the tables that it contains."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from newsjury_ensemble.tables import reshape
from newsjury_ensemble.tables.adapters import apply_adapter
from newsjury_ensemble.tables.ambiguity import check_header, check_unused_columns
from newsjury_ensemble.tables.arrow import Indices, Mask, as_text, is_blank
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.tables.columns import get_missing_fields, get_overrides, infer_fields, normalize_heading
from newsjury_ensemble.tables.metadata import is_numeric_column
from newsjury_ensemble.tables.stories import identify_stories
from newsjury_ensemble.tables.votes import mark_uncounted_votes

_TRUE_LABEL_HEADINGS = ("gold", "goldlabel", "truth", "groundtruth", "truelabel")
_VOTE_DETAIL = re.compile(r"(?i)^p_|comment|rationale|reason|note|confiden|round|voter|worker|annotator|rater|e-?mail")


class Layout:
    """The field mapping of `table`. A votes file may also contain stories, and a stories file votes."""

    def __init__(self, table: RawTable) -> None:
        context = table.context
        table = table if context.is_reread else apply_adapter(table)
        self.table = table = reshape.stack_symbols(table) if context.kind == "prices" else table
        self.story_fields: dict[str, str] = {}
        self.voters: dict[str, str] = {}
        if context.kind in ("stories", "votes"):
            self.voters = reshape.get_voter_columns(context, table.header)
            table.hidden.update(self.voters.values())
        choices = get_overrides(context, context.kind)
        preset = {name: heading for name, heading in table.fields.items() if name not in choices}
        table.fields = _resolve_fields(table) | preset
        if context.kind == "votes":
            self._find_stories()

    def _find_stories(self) -> None:
        table, context = self.table, self.table.context
        is_wide = bool(self.voters) or "voter" not in table.fields
        names = reshape.SHARED_VOTE_FIELDS if is_wide else table.fields
        assigned = {heading for name, heading in table.fields.items() if name in names}
        fields = infer_fields(context, "stories", table.header, table.hidden | assigned)
        fields.pop("id", None)
        is_true_label = normalize_heading(fields.get("label", "")) in _TRUE_LABEL_HEADINGS
        if not is_true_label and "stories.label" not in ",".join(context.settings.columns):
            fields.pop("label", None)
        if is_wide:
            self.voters = self.voters or reshape.find_voters(table, assigned | set(fields.values()))
            if self.voters:
                table.fields = {name: heading for name, heading in table.fields.items() if heading in assigned}
                table.hidden.update(self.voters.values())
        elif "published_at" not in fields and self._is_story_time():
            fields |= {"published_at": table.fields["voted_at"]}
        if not get_missing_fields("stories", fields):
            self.story_fields = fields
            if fields.get("published_at", "") == table.fields.get("voted_at"):
                del table.fields["voted_at"]
                fields |= {"clock": table.fields.pop("clock")} if "clock" in table.fields else {}

    def _is_story_time(self) -> bool:
        """Return whether `voted_at` is a generic date column with one value per story."""
        table = self.table
        if normalize_heading(table.fields.get("voted_at", "")) not in ("date", "datetime", "timestamp", "time"):
            return False
        if "story" not in table.fields or "voted_at" in get_overrides(table.context, "votes"):
            return False
        pairs = pd.DataFrame({name: as_text(table.get_cells(name)).to_pandas() for name in ("story", "voted_at")})
        return bool(pairs.drop_duplicates()["story"].is_unique)

    def find_missing_fields(self) -> list[tuple[str, ...]]:
        """Return the groups of required fields for which the table has no column."""
        table = self.table
        fields = dict(table.fields)
        if self.story_fields:
            fields["story"] = ""
        if table.context.kind == "votes" and self.voters:
            fields |= {"voter": "", "label": ""}
        if any(heading.lower().startswith("p_") for heading in table.header):
            fields["probability"] = ""
        return get_missing_fields(table.context.kind, fields) if table.header else []

    def split_tables(self) -> list[tuple[str, RawTable]]:
        """Return a (kind, raw table) pair for each contained table, and for each voter column of a wide table."""
        table, kind = self.table, self.table.context.kind
        if missing := self.find_missing_fields():
            check_header(table)
            name = missing[0][0]
            hint = ", or --voter-columns if each voter has a column" if name == "voter" else ""
            raise table.context.create_error(
                f"found no {' or '.join(missing[0])} column among {quote_values(table.header)}. "
                f"Name it in the header row, or set --columns {name}=HEADING{hint}.",
                "columns",
                related=["voter_columns"] if hint else (),
            )
        check_unused_columns(table)
        if kind == "votes" and not self.voters:
            mark_uncounted_votes(table)
        if kind == "stories":
            stories = identify_stories(table)
            votes = stories.with_fields({"story": stories.fields["id"]})
            return [("stories", stories), *self._split_by_voter(votes)]
        if not self.story_fields:
            return self._split_by_voter(table) or [(kind, table)]
        id_field = {"id": table.fields["story"]} if "story" in table.fields else {}
        stories = identify_stories(table.with_fields(self.story_fields | id_field))
        votes = stories.with_fields(table.fields | {"story": stories.fields["id"]})
        return [*(self._split_by_voter(votes) or [("votes", votes)]), ("stories", _extract_stories(stories, votes))]

    def _split_by_voter(self, votes: RawTable) -> list[tuple[str, RawTable]]:
        return [("votes", reshape.extract_voter_votes(votes, voter, heading)) for voter, heading in self.voters.items()]


def _extract_stories(stories: RawTable, votes: RawTable) -> RawTable:
    """Return one row per story of a votes file, whose rows repeat the story's columns or leave them blank."""
    has_text = ~(is_blank(stories.get_cells("headline")) & is_blank(stories.get_cells("text")))
    codes = {name: pc.dictionary_encode(as_text(stories.get_cells(name))).indices.to_numpy() for name in stories.fields}
    excluded = {*stories.hidden, *votes.fields.values()}
    other_headings = [heading for heading in stories.columns if heading not in {*excluded, *stories.fields.values()}]
    excluded.update(name for name in other_headings if not _is_story_column(stories, name, codes["id"], has_text))
    stories = stories.take(np.flatnonzero(has_text & ~pd.DataFrame(codes).duplicated().to_numpy()))
    stories.hidden = excluded
    return stories


def _is_story_column(table: RawTable, heading: str, story_codes: Indices, has_text: Mask) -> bool:
    """Return whether the column `heading` describes the story: it is not numeric, and has one value per story."""
    if heading.lower().startswith("x_"):
        return True
    if _VOTE_DETAIL.search(heading) or is_numeric_column(heading, table.columns[heading]):
        return False
    value_codes = pc.dictionary_encode(table.get_column_text(heading)).indices.to_numpy()
    pairs = pd.DataFrame({"story": story_codes[has_text], "value": value_codes[has_text]})
    return bool(pairs.drop_duplicates()["story"].is_unique)


def _resolve_fields(table: RawTable) -> dict[str, str]:
    """Return `infer_fields`, but raise for an override that names no column and for a duplicated heading."""
    context, kind, header = table.context, table.context.kind, table.header
    fields = infer_fields(context, kind, header, table.hidden)
    for name, heading in get_overrides(context, kind).items():
        if heading and header and fields.get(name, "").casefold() != heading.casefold():
            raise context.create_error(
                f"--columns names {quote_value(heading)}, but the columns are {quote_values(header)}. "
                f"If it is meant for another table, put that in front, as in votes.{name}=HEADING.",
                "columns",
            )
    for name, heading in fields.items():
        if f"{heading} (2)" in header and name not in get_overrides(context, kind):
            raise context.create_error(
                f"two columns are headed {quote_value(heading)}. Rename one, "
                f"or choose with --columns '{name}={heading}' or '{name}={heading} (2)'.",
                "columns",
            )
    return fields

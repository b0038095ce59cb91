"""Settings for reading tables: facts that cannot be inferred from a file."""

from typing import Literal

from pydantic import Field, field_validator

from newsjury_ensemble.settings.fields import Duration, SettingsModel, StringList


class ReadSettings(SettingsModel):
    symbol: str | None = Field(default=None, description="symbol of the prices or stories that name none")
    stamped: Literal["start", "end"] | None = Field(
        default=None, description="which end of a bar its time marks (default: what the layout or the sessions show)"
    )
    bar_length: Duration | None = Field(
        default=None, description="length of bars stamped at their start (default: their usual spacing)"
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(default=None, description="how to read 03/04/25")
    decimal: Literal["point", "comma"] | None = Field(default=None, description="how to read 1,234 and 1.234")
    repeated_hour: Literal["first", "second"] | None = Field(
        default=None, description="which is meant by a local time that occurs twice when the clocks go back"
    )
    columns: StringList = Field(default=(), description="which column holds what, such as text=Body,id= (id from none)")
    label_map: StringList = Field(default=(), description="what a file's labels mean, such as 2=positive,0=negative")
    sheet: str | None = Field(default=None, description="the workbook's sheet, or the JSON document's list, to read")
    voter_columns: StringList = Field(default=(), description="columns that each hold one voter's votes")
    voter_case: Literal["merge", "keep"] | None = Field(
        default=None, description="whether voters whose names differ only in letter case are one (merge) or two (keep)"
    )
    skip_bad_rows: bool = Field(default=False, description="leave out bad rows instead of refusing the file")

    @field_validator("columns", "label_map")
    @classmethod
    def _check_pairs(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        for pair in pairs:
            if "=" not in pair:
                raise ValueError(f"write {pair!r} as a pair with an equals sign, such as text=Body or 2=positive.")
        return pairs

"""Parse columns of dates and times in common formats to UTC. Each unique value is parsed once."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newsjury_ensemble.settings.project import normalize_timezone
from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.arrow import NULL_TOKENS, TEXT, Cells, Mask
from newsjury_ensemble.tables.base import RawTable

_MONTH_NAMES = (
    "january januar janvier enero, february februar février febrero, march märz mrz mars marzo, april avril abril, "
    "may mai mayo, june juni juin junio, july juli juillet julio, august août agosto, "
    "september sept septembre septiembre, october oktober octobre octubre, november novembre noviembre, "
    "december dezember décembre diciembre"
)
_MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"
}
_FILLER = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|of|at|de|t|[年月日]")
_CLOCK = re.compile(r"(\d\d?)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?\s*(?:([ap])\.?m\.?)?\s*(.*)", re.IGNORECASE)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-])([01]?\d)(?::?([0-5]\d))?(?:\s*[(\[].*[)\]]|\s+[A-Z]+)?")
_UTC_OFFSET_HOURS = dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0)
_UTC_OFFSET_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_UTC_OFFSET_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_UTC_OFFSET_HOURS |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_REGION_ZONES = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"}
MIN_YEAR, MAX_YEAR = 1800, 2199
Timestamps = NDArray[np.datetime64]
NO_TIME = np.datetime64("NaT", "us")
DAY = np.timedelta64(1, "D")
_CHUNK_SIZE = 250_000
_MICROSECOND = np.timedelta64(1, "us")

# A time follows a T, has a colon, or is the digits after a compact date. `year` is for "Mar 08 15:00 PST 2024".
_DATETIME_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:[\s,_@-]+|T)(?P<clock>(?:\d\d?:\d\d|\d{6}|\d\d?\s*[ap]m).*?)(?P<year>\s(?:19|20)\d\d)?)?$"
)
# Capitals that end in T, but not SAT or OCT.
_ZONE_ABBREVIATION = r"UTC|[A-NP-RT-Z][A-Z]{0,2}T|S[GS]T"
# As in "7:51 PM ET Tue, 4 June 2024".
_CLOCK_BEFORE_DATE = (
    rf"^(\d\d?:\d\d(?::\d\d)?(?: *[AaPp]\.?[Mm]\.?)?(?: +(?:{_ZONE_ABBREVIATION}))?)(?: +-|,)? +(?:on +)?(.*\d{{4}}.*)$"
)
_UNREADABLE = "is not a date or time. Write it like 2025-03-04 or 2025-03-04T16:05:00-05:00."
_UNKNOWN_ZONE = "ends in an unknown time zone. Set --timezone, such as Asia/Kolkata for IST, or write an offset."


def parse_date(text: str, order: str) -> date | None:
    """Parse `text` as a date, or return None. `order` (dmy, mdy or ymd) applies only where `text` is ambiguous."""
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = [part for part in re.findall(r"\d+|[^\W\d]+", text.lower()) if not _FILLER.fullmatch(part)]
    numbers = [part for part in parts if part.isdecimal() and len(part) <= 4]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return None
    is_year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[-1]) != 4)
    if months:
        (year, day), month = numbers if is_year_first else numbers[::-1], str(months[0])
    elif is_year_first:
        year, month, day = numbers
    else:
        month, day, year = numbers if order == "mdy" else (numbers[1], numbers[0], numbers[2])
    # Two-digit years pivot at 1969, as in strptime.
    full_year = int(year) + (0 if len(year) != 2 else 2000 if int(year) < 69 else 1900)
    try:
        return date(full_year, int(month), int(day)) if MIN_YEAR <= full_year <= MAX_YEAR else None
    except ValueError:
        return None


def parse_time_of_day(text: str) -> tuple[int, str] | None:
    """Return the time in `text` as microseconds since midnight, and the remaining text. None if it is invalid."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
    if match[5]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if match[5].lower() == "p" else 0)
    if minute > 59 or second > 59 or (hour, minute, second) > (24, 0, 0):
        return None
    return ((hour * 60 + minute) * 60 + second) * 10**6 + int((match[4] or "")[:6].ljust(6, "0")), match[6]


def parse_timezone(text: str, default_zone: ZoneInfo) -> tzinfo | None:
    """Parse an offset, abbreviation or IANA name. `default_zone` resolves abbreviations such as CST and IST."""
    name = text.strip("()[] ").upper()
    if match := _OFFSET.fullmatch(text.upper()):
        return timezone(int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    for month in (1, 7):
        sample = datetime(2024, month, 1, tzinfo=default_zone)
        if sample.tzname() == name:
            return timezone(sample.utcoffset() or timedelta(0))
    if name in _UTC_OFFSET_HOURS:
        return timezone(timedelta(hours=_UTC_OFFSET_HOURS[name])) if _UTC_OFFSET_HOURS[name] else UTC
    try:
        return ZoneInfo(_REGION_ZONES.get(name) or normalize_timezone(name))
    except ValueError:
        return None


@dataclass
class ParsedTimes:
    """A parsed column of timestamps."""

    utc: Timestamps
    """NaT where blank. A date alone is the last microsecond of that day in the project's zone."""
    wall_times: Timestamps
    """The naive local time, as in the file."""
    is_date_only: Mask
    """The cell holds only a date."""
    is_zoneless: Mask | None = None
    """The cell has a time of day, but neither it, its column nor the settings give a zone. None if no cell does."""


def read_times(table: RawTable, name: str) -> ParsedTimes:
    """Parse the field `name` of `table`, and reject invalid values."""
    if name not in table.fields:
        no_times = np.full(len(table), NO_TIME)
        return ParsedTimes(no_times, no_times, np.zeros(len(table), dtype=bool))
    _join_time_of_day(table, name)
    cells = table.get_cells(name)
    parsed = _convert_typed(cells) or _parse_iso(cells := arrow.as_text(cells)) or _parse_formatted(table, name, cells)
    wall_times, utc, is_date_only = parsed
    arrow.release_memory()
    first, last = np.datetime64(f"{MIN_YEAR}-01-01"), np.datetime64(f"{MAX_YEAR + 1}-01-01")
    is_out_of_range = (wall_times < first) | (wall_times >= last)
    table.reject_rows(is_out_of_range, name, f"is not between the years {MIN_YEAR} and {MAX_YEAR}.")
    is_naive = ~np.isnat(wall_times) & np.isnat(utc) & ~is_out_of_range
    is_zoneless = None
    if is_naive.any():
        # Spreadsheets and pandas add midnight to bare dates. Taking that literally would move news a day early.
        if (wall_times[is_naive] == wall_times[is_naive].astype("M8[D]")).all():
            is_date_only = is_naive
        settings = table.settings
        column_zone = UTC if table.get_heading(name) in table.utc_headings else _get_heading_timezone(table, name)
        zone = column_zone or ZoneInfo(settings.timezone)
        utc[is_date_only] = _get_day_ends(wall_times[is_date_only], zone)
        if (is_naive & ~is_date_only).any():
            _localize_times(table, name, wall_times, is_naive & ~is_date_only, zone, utc)
            hint = "" if column_zone else " Set --timezone if that is wrong."
            table.context.add_note(f"Times without a zone were read as {zone}.{hint}")
            is_zoneless = None if column_zone or settings.has_timezone else is_naive & ~is_date_only
        if is_date_only.any() and table.context.kind != "prices":
            table.context.add_note(f"A date without a time counts as the end of that day in {zone}.")
    return ParsedTimes(utc, wall_times, is_date_only, is_zoneless)


def to_wall_times(utc: Timestamps, zone: str) -> Timestamps:
    """Convert `utc` to naive local times in `zone`."""
    return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _get_heading_timezone(table: RawTable, name: str) -> tzinfo | None:
    """Return the zone in a heading such as `Time (ET)`, `published_utc` or `Gmt time`."""
    headings = f"{table.get_heading(name)} {table.fields.get('clock', '')}"
    match = re.search(r"(?i)(?<![a-z])(utc|gmt|et|est|edt|cet|cest)(?![a-z])([+-][\d:]+)?", headings)
    if not match:
        return None
    # A heading applies to the whole year, including daylight saving time.
    region = {"est": "ET", "edt": "ET", "cet": "Europe/Paris", "cest": "Europe/Paris"}.get(match[0].lower(), match[0])
    return parse_timezone(region, ZoneInfo("UTC"))


def _join_time_of_day(table: RawTable, name: str) -> None:
    """Combine a date column and a time column into the field `name`."""
    if "clock" not in table.fields or name == "received_at":
        return
    days, clocks = arrow.as_text(table.get_cells(name)), arrow.as_text(table.get_cells("clock"))
    days = pc.replace_substring_regex(days, r"[ T]00:00(:00(\.0+)?)?$", "")
    if pc.any(pc.match_substring_regex(days, r":|\dT\d|^\d{9}")).as_py():
        return
    # A time column may repeat the date; and as a number, 093000 loses its zero.
    has_date = pc.match_substring_regex(clocks, r"\d[-/.]\d+[-/.]\d.*:|^\d{9}")
    clocks = pc.replace_substring_regex(clocks, r"^(\d\d?)[.h]?(\d\d)$", r"\1:\2")
    clocks = pc.replace_substring_regex(clocks, r"^(\d\d?)(\d\d)(\d\d)$", r"\1:\2:\3")
    clocks = pc.replace_substring_regex(clocks, r"^0$", "00:00")
    joined = pc.utf8_trim_whitespace(arrow.join_text(" ", days, clocks))
    table.set_field(name, pc.if_else(has_date, clocks, joined))
    table.context.source_headings[table.get_heading(name)] = [table.get_heading("clock")]


def _to_timestamps(cells: Cells) -> Timestamps:
    return np.array(cells.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False))


def _convert_typed(cells: Cells) -> tuple[Timestamps, Timestamps, Mask] | None:
    if not pa.types.is_timestamp(cells.type):
        return None
    is_date_only = np.zeros(len(cells), dtype=bool)
    if cells.type.tz:
        return _to_timestamps(pc.local_timestamp(cells)), _to_timestamps(cells), is_date_only
    return _to_timestamps(cells), np.full(len(cells), NO_TIME), is_date_only


def _parse_iso(cells: Cells) -> tuple[Timestamps, Timestamps, Mask] | None:
    """The fast path, for a column that is ISO 8601 throughout. Returns None for any other."""
    is_missing = arrow.is_blank(cells)
    if is_missing.any():
        cells = pc.if_else(is_missing, pa.scalar(None, TEXT), cells)
    lengths = pc.fill_null(pc.binary_length(cells), 0).to_numpy()
    try:
        if not pc.any(pc.match_substring_regex(cells.drop_null()[:1], r":.*[Z+-]")).as_py():
            return _to_timestamps(cells), np.full(len(cells), NO_TIME), lengths == len("2025-03-04")
        utc = _to_timestamps(cells.cast(pa.timestamp("us", "UTC")))
        wall_times = utc - (utc.astype("M8[m]") - np.datetime64(0, "us"))  # Only the seconds so far.
        for start in range(0, len(cells), _CHUNK_SIZE):
            minutes = pc.utf8_slice_codeunits(cells[start : start + _CHUNK_SIZE], 0, len("2025-03-04T16:05"))
            wall_times[start : start + _CHUNK_SIZE] += _to_timestamps(minutes) - np.datetime64(0, "us")
    except pa.ArrowInvalid:
        return None
    return wall_times, utc, np.zeros(len(cells), dtype=bool)


def _parse_formatted(table: RawTable, name: str, cells: Cells) -> tuple[Timestamps, Timestamps, Mask]:
    encoded = pc.dictionary_encode(cells)
    codes, values = encoded.indices.to_numpy(), encoded.dictionary
    is_missing = arrow.is_in(pc.utf8_lower(values), NULL_TOKENS)
    numeric_times, is_epoch = _parse_numeric(values)
    values = pc.if_else(is_missing | ~np.isnat(numeric_times), pa.scalar("", TEXT), values)
    values = pc.replace_substring_regex(values, r"^(\d{8})T?(\d\d)(\d\d)(\d\d)?(Z?)$", r"\1 \2:\3\4\5")
    values = pc.replace_substring_regex(values, r"[\pZ\n]", " ")
    values = pc.replace_substring_regex(values, _CLOCK_BEFORE_DATE, r"\2 \1")
    parts = pc.extract_regex(pc.replace_substring_regex(values, r"(?i)(\d)-([ap]m)$", r"\1 \2"), _DATETIME_PARTS)
    days, day_codes = arrow.factorize(arrow.join_text("", parts.field("day"), parts.field("year")))
    clocks, clock_codes = arrow.factorize(parts.field("clock"))
    parsed_clocks = [parse_time_of_day(clock) if clock else (0, "") for clock in clocks]
    since_midnight = np.array([parsed[0] if parsed else "NaT" for parsed in parsed_clocks], dtype="m8[us]")
    wall_times = _parse_dates(table, name, days, day_codes[codes])[day_codes] + since_midnight[clock_codes]
    wall_times = np.where(np.isnat(numeric_times), wall_times, numeric_times)
    table.reject_rows((np.isnat(wall_times) & ~is_missing)[codes], name, _UNREADABLE)
    is_date_only = arrow.is_blank(parts.field("clock")) & ~is_epoch & (wall_times == wall_times.astype("M8[D]"))
    if table.context.kind == "prices":
        is_date_only &= np.isnat(numeric_times)  # Among intraday bars, a whole day number is midnight.

    utc = np.where(is_epoch, numeric_times, NO_TIME)[codes]
    wall_times = wall_times[codes]
    zones, zone_codes = arrow.factorize(pa.array([parsed[1] if parsed else "" for parsed in parsed_clocks], TEXT))
    zone_codes = zone_codes[clock_codes][codes]
    for index, zone_text in enumerate(zones):
        if zone_text and (zone := parse_timezone(zone_text, ZoneInfo(table.settings.timezone))):
            _localize_times(table, name, wall_times, (zone_codes == index) & ~np.isnat(wall_times), zone, utc)
        elif zone_text:
            table.reject_rows(zone_codes == index, name, _UNKNOWN_ZONE, "timezone")
    return wall_times, utc, is_date_only[codes]


def _parse_numeric(values: Cells) -> tuple[Timestamps, Mask]:
    """Parse epoch times (seconds to nanoseconds) and spreadsheet serial days. Also return which are epoch times."""
    is_epoch = arrow.match_regex(values, r"^(\d{9,10}(\.\d+)?|\d{12,13}(\.0+)?|\d{15,16}|\d{18}|[1-8]\d{18})$")
    is_epoch &= ~arrow.match_regex(values, r"^(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d$")
    is_serial = arrow.match_regex(values, r"^[2-6]\d{4}([.,]\d+)?$")
    digits = pc.if_else(is_epoch | is_serial, pc.replace_substring(values, ",", "."), pa.scalar("0", TEXT))
    number = digits.cast(pa.float64()).to_numpy()
    scale = np.select([number < 1e11, number < 1e14, number < 1e17], [1e6, 1e3, 1], 1e-3)
    microseconds = np.where(is_serial, np.round((number - 25569) * 86400) * 1e6, np.round(number * scale))
    return np.where(is_epoch | is_serial, microseconds.astype(np.int64).astype("M8[us]"), NO_TIME), is_epoch


def _parse_dates(table: RawTable, name: str, days: list[str], codes: Cells) -> Timestamps:
    """Parse `days` in the order that fits most of them, and require `date_order` if two orders fit equally."""

    def parse_all(order: str) -> Timestamps:
        return np.array([parse_date(day, order) for day in days], dtype="M8[D]").astype("M8[us]")

    if order := table.settings.date_order:
        return parse_all(order)
    day_first, month_first = parse_all("dmy"), parse_all("mdy")
    day_first_margin = int(np.isnat(month_first).sum()) - int(np.isnat(day_first).sum())
    only_day_first = np.isnat(month_first) & ~np.isnat(day_first)
    if not day_first_margin or (only_day_first.any() and (np.isnat(day_first) & ~np.isnat(month_first)).any()):
        is_ambiguous = day_first.view(np.int64) != month_first.view(np.int64)
        cause = "may start with the day or the month. Set --date-order dmy or --date-order mdy."
        table.require_option(is_ambiguous[codes], name, cause, "date_order", ("dmy", "mdy"))
    if day_first_margin >= 0:
        # 25-03-04 reads as well with the year first. With slashes or dots nobody means that.
        is_short = np.array([bool(re.fullmatch(r"\d\d-\d\d-\d\d", day)) for day in days], dtype=bool)
        if is_short.any() and not np.isnat(parse_all("ymd")[is_short]).any():
            cause = "may start with the day or the year. Set --date-order dmy or ymd."
            table.require_option(is_short[codes], name, cause, "date_order", ("dmy", "ymd"))
    return day_first if day_first_margin >= 0 else month_first


def _get_day_ends(days: Timestamps, zone: tzinfo) -> Timestamps:
    next_days = pd.DatetimeIndex(days + DAY)
    starts = next_days.tz_localize(zone, ambiguous=np.ones(len(days), dtype=bool), nonexistent="shift_forward")
    return starts.tz_convert(None).to_numpy() - _MICROSECOND


def _localize_times(
    table: RawTable, name: str, wall_times: Timestamps, is_selected: Mask, zone: tzinfo, utc: Timestamps
) -> None:
    """Set `utc` in place for the `is_selected` rows, from their `wall_times` in `zone`."""

    def to_utc(is_first: bool) -> Timestamps:
        local = pd.DatetimeIndex(wall_times[is_selected])
        aware = local.tz_localize(zone, ambiguous=np.full(len(local), is_first), nonexistent="NaT")
        return aware.tz_convert(None).to_numpy()

    choice = table.settings.repeated_hour
    utc[is_selected] = to_utc(choice != "second")
    cause = f"does not exist in {zone}: the clocks went forward. Check --timezone."
    table.reject_rows(is_selected & np.isnat(utc), name, cause, "timezone")
    if choice is None:
        is_ambiguous = np.zeros(len(is_selected), dtype=bool)
        is_ambiguous[is_selected] = utc[is_selected] < to_utc(False)
        cause = f"occurs twice in {zone}: the clocks went back. Add an offset, or set --repeated-hour first or second."
        table.require_option(is_ambiguous, name, cause, "repeated_hour", ("first", "second"))

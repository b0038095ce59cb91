"""A story's page, built from dict rows because DataFrame overhead would dominate its latency."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble import charts
from newsjury_ensemble.study.base import Section, build_placeholder
from newsjury_ensemble.study.formatting import Table, build_table, format_count, format_list

BARS_PER_SIDE = 200
_TABLE_BARS_PER_SIDE = 5
_MAX_GAP_STEPS = 60
_MAX_ROWS = 1000

Rows = Sequence[Mapping[str, Any]]


def story_sections(story: Mapping[str, Any], rows: Mapping[str, Rows], address: Callable[[str], str]) -> list[Section]:
    """Return the sections about `story`, a row of the stories table.

    `rows` has the story's `outcomes`, `votes` and `forecasts`, with the columns of the exports, and `prices`. An
    outcome's row may hold the `reason` why there is none. Prices are one series' `timestamp` and `price` around the
    story's `decision_at`, in time order. `address` maps each of the four names to its download URL.
    """
    facts = [story["symbol"], story["topics"].replace("|", ", ")]
    if decision_at := story["decision_at"]:
        facts.append(f"decision time {decision_at:%Y-%m-%d %H:%M:%S %Z}")
    title, method = f"Story {story['id']}", " · ".join(filter(None, facts))
    text: Section = {"title": title, "answer": story["headline"], "quote": story["text"], "method": method}
    sections = {
        "outcomes": _build_outcomes_section(rows["outcomes"]),
        "prices": _build_prices_section(rows["prices"], decision_at),
        "votes": _build_votes_section(rows["votes"]),
        "forecasts": _build_forecasts_section(rows["forecasts"]),
    }

    def build_rows_table(name: str) -> Table:
        displayed = rows[name][:_MAX_ROWS]
        if name == "prices":
            first = _find_start_index(displayed, decision_at)
            displayed = displayed[max(first - _TABLE_BARS_PER_SIDE, 0) : first + _TABLE_BARS_PER_SIDE]
        columns = {key: [row.get(key) for row in displayed] for key in dict.fromkeys(chain.from_iterable(displayed))}
        columns = {key: values for key, values in columns.items() if not all(map(pd.isna, values))}
        table = build_table(name.capitalize(), columns, columns, folded=name == "prices", url_prefix=name)
        table["address"], table["total"], table["kept"] = address(name), len(rows[name]), len(rows[name])
        return table

    for name, section in sections.items():
        section["tables"] = [build_rows_table(name)] if rows[name] else []
    return [text, *sections.values()]


def _build_outcomes_section(outcomes: Rows) -> Section:
    if phrases := [f"{row['label']} ({row['target']})" for row in outcomes if row.get("label")]:
        return {"title": "Outcomes", "answer": f"It turned out {format_list(phrases, 7)}."}
    return build_placeholder("Outcomes", "The latest training scored no outcome of this story.")


def _find_start_index(prices: Rows, decision_at: datetime) -> int:
    return bisect_left(prices, decision_at, key=lambda row: row["timestamp"])


def _build_prices_section(prices: Rows, decision_at: datetime) -> Section:
    title = "Prices around the story"
    if not prices:
        return build_placeholder(title, "This needs a story with a time and a symbol, and that symbol's prices.")
    levels = [row["price"] for row in prices]
    seconds = [timestamp.timestamp() for timestamp in (*(row["timestamp"] for row in prices), decision_at)]
    times = np.array(seconds, np.int64).astype("datetime64[s]")
    lines = [
        charts.Line("price", times[:-1], levels),
        charts.Line("decision time", times[[-1, -1]], [min(levels), max(levels)], "guide"),
    ]
    answer = "No price is known yet at or after the decision time."
    if (start := _find_start_index(prices, decision_at)) < len(prices):
        time = prices[start]["timestamp"].astimezone(UTC)
        answer = f"The first price at or after the decision time is {levels[start]:,.2f}, at {time:%Y-%m-%d %H:%M %Z}."
    chart = charts.plot_lines("Long stretches without a price are cut out.", lines, "Time (UTC)", "Price")
    chart["figure"]["layout"]["xaxis"]["rangebreaks"] = _find_axis_breaks(np.sort(times))
    return {"title": title, "answer": answer, "charts": [chart]}


def _find_axis_breaks(times: NDArray[np.datetime64]) -> list[dict[str, list[str]]]:
    """Return Plotly range breaks for the long gaps in `times`. Otherwise a night would fill most of the chart."""
    gaps = np.diff(times)
    step = np.sort(gaps)[len(gaps) // 2]
    gap_indexes = np.flatnonzero(gaps > _MAX_GAP_STEPS * step)
    return [{"bounds": [str(times[index] + step), str(times[index + 1] - step)]} for index in gap_indexes]


def _build_votes_section(votes: Rows) -> Section:
    if not votes:
        return build_placeholder("Votes", "Nobody has voted on this story.")
    counts = Counter(row["label"] or "with a score" for row in votes).most_common()
    answer = f"{format_count(len(votes), 'vote')}: {format_list(f'{count:,} {label}' for label, count in counts)}."
    return {"title": "Votes", "answer": answer}


def _build_forecasts_section(forecasts: Rows) -> Section:
    if not forecasts:
        return build_placeholder("Forecasts", "The latest training has no forecast for this story.")
    jury = [row for row in forecasts if row["voter"] == "jury"]
    phrases = [
        f"{row['label']} ({row['target']}, {row['p_' + row['label']]:.0%}{', unsure' * bool(row.get('unsure'))})"
        for row in jury
    ]
    answer = f"The jury says {format_list(phrases, 7)}." if phrases else f"{format_count(len(forecasts), 'answer')}."
    return {"title": "Forecasts", "answer": answer}

"""A table of shares as a standalone SVG chart."""

import html
import re
import textwrap

import numpy as np
import pandas as pd

from newsjury_ensemble.charts import BLUE, GREEN, ORANGE
from newsjury_ensemble.estimation.summaries import format_share, select_label_rows

MAX_CHART_ROWS = 120
_WIDTH, _PLOT_LEFT, _PLOT_RIGHT, _VALUE_RIGHT = 640, 170, 560, 628
_ROW_HEIGHT, _TITLE_LINE_HEIGHT = 32, 20
_TEXT_COLOUR, _GRID_COLOUR = "#1c2128", "#d8dbdf"
_INTERVAL_COLUMNS = ("estimate", "low", "high")
_INVALID_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def _escape_text(text: str, max_length: int = 300) -> str:
    text = _INVALID_XML.sub(" ", text)
    return html.escape(text if len(text) <= max_length else text[: max_length - 1] + "…")


def _draw_interval(value: float, low: float, high: float, y: float, colour: str, size: float) -> str:
    return (
        f'<path d="M{low:.1f} {y}H{high:.1f}" stroke="{colour}" stroke-width="{0.6 * size:g}"/>'
        + f'<circle cx="{value:.1f}" cy="{y}" r="{size}" fill="{colour}"/>' * bool(np.isfinite(value))
    )


def _draw_cross(x: float, y: float) -> str:
    return f'<path d="M{x - 4:.1f} {y - 4}l8 8m0 -8l-8 8" stroke="{ORANGE}" stroke-width="2"/>'


def render_chart(shares: pd.DataFrame, label: str | None = None, *, title: str = "") -> str:
    """Return the SVG source of a dot plot of `label` in the table `shares`, under `title`.

    Each group's estimate stands beside the people-only estimate and the machine-only count.
    """
    rows = select_label_rows(shares, label)
    title = title or f"Share of stories with the label “{rows['label'].iloc[0]}”, with 95% intervals"
    omitted_count, rows = len(rows) - MAX_CHART_ROWS, rows.iloc[:MAX_CHART_ROWS]
    largest = np.nanmax(rows[["high", "people_high", "machine_estimate"]].to_numpy(float))
    limit = next(limit for limit in (0.05, 0.1, 0.25, 0.5, 0.75, 1.0) if limit >= min(largest, 1))

    def to_x(share: float) -> float:
        return _PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * share / limit

    title_lines = textwrap.wrap(title, 72, max_lines=3, placeholder="…")
    parts = [
        f'<text x="12" y="{24 + _TITLE_LINE_HEIGHT * index}" font-weight="600">{_escape_text(line)}</text>'
        for index, line in enumerate(title_lines)
    ]
    legend_y = 26 + _TITLE_LINE_HEIGHT * len(title_lines)
    legend = {"Estimate": _draw_interval(24, 12, 36, legend_y, GREEN, 5)}
    legend["People alone"] = _draw_interval(174, 162, 186, legend_y, BLUE, 2.5)
    if rows["machine_estimate"].notna().any():
        legend["Machine alone, uncorrected"] = _draw_cross(328, legend_y)
    for index, (name, symbol) in enumerate(legend.items()):
        parts.append(f'{symbol}<text x="{42 + 150 * index}" y="{legend_y + 5}">{name}</text>')
    top = legend_y + 18
    bottom = top + _ROW_HEIGHT * len(rows)
    for tick in np.linspace(0, limit, 6):
        parts.append(f'<path d="M{to_x(tick):.1f} {top}V{bottom}" stroke="{_GRID_COLOUR}"/>')
        parts.append(f'<text x="{to_x(tick):.1f}" y="{bottom + 18}" text-anchor="middle">{tick:.0%}</text>')
    for index, (_, row) in enumerate(rows.iterrows()):
        y, weight = top + _ROW_HEIGHT * index + 13, 400 if index else 600
        value, low, high = (to_x(row[name]) for name in _INTERVAL_COLUMNS)
        people_value, people_low, people_high = (to_x(row[f"people_{name}"]) for name in _INTERVAL_COLUMNS)
        value_text = f"{row['estimate']:.1%}" if row["labelled_count"] else "none"
        parts += [
            f'<g text-anchor="end" font-weight="{weight}">',
            f"<title>{_escape_text(str(row['group']))}: {format_share(row)}</title>",
            f'<text x="{_PLOT_LEFT - 12}" y="{y + 6}">{_escape_text(str(row["group"]), 19)}</text>',
            _draw_interval(value if row["labelled_count"] else np.nan, low, high, y, GREEN, 5),
            _draw_interval(people_value, people_low, people_high, y + 9, BLUE, 2.5),
            _draw_cross(to_x(row["machine_estimate"]), y) if np.isfinite(row["machine_estimate"]) else "",
            f'<text x="{_VALUE_RIGHT}" y="{y + 6}">{value_text}</text></g>',
        ]
    if omitted_count > 0:
        parts.append(f'<text x="12" y="{bottom + 40}">Further groups in the table: {omitted_count:,}</text>')
    height = bottom + (52 if omitted_count > 0 else 30)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" font-size="14" '
        f'font-family="system-ui, sans-serif" fill="{_TEXT_COLOUR}"><title>{_escape_text(title)}</title>'
        f'<rect width="{_WIDTH}" height="{height}" rx="8" fill="#fff"/>{"".join(parts)}</svg>\n'
    )

"""Plotly figures as plain JSON, built in microseconds. `plotly.io.show(chart["figure"])` displays one."""

import html
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from newsjury_ensemble.arrays import Floats, Ints

# The Okabe-Ito palette, which is colour-blind safe.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE)
KIND_COLOURS = {"person": BLUE, "program": PURPLE, "group": SKY_BLUE, "model": ORANGE, "ensemble": GREEN}
GREY = "#8a939e"
_SIDE_COLOURS = {"up": BLUE, "neutral": GREY, "down": VERMILION}
# Translucent, so that zero shows the page background and numbers stay legible in both colour schemes.
_COLOUR_SCALE = ((0, "rgba(213,94,0,0.75)"), (0.5, "rgba(138,147,158,0.08)"), (1, "rgba(0,114,178,0.75)"))
_MIN_SCALE = 0.3
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot", "2px,7px", "9px,2px,2px,2px,2px,2px")
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "star")
_HIDDEN_AXIS = {"visible": False}
_ROW_HEIGHT = 24
MAX_POINTS = 200

Options = dict[str, Any]
"""A Plotly trace, axis or figure."""
Kinds = str | Iterable[str]
"""The voter kind that colours every row, or one kind per row."""
Titles = tuple[str, str]
"""The titles of the x and y axes."""


class Chart(TypedDict):
    """A Plotly figure with its caption."""

    caption: str
    figure: Options


def _build_chart(caption: str, data: list[Options], height: int, **layout: Any) -> Chart:
    """Return a chart from the Plotly traces in `data`, the `height` in pixels and further `layout` options."""
    return {"caption": caption, "figure": {"data": data, "layout": {"height": height, **layout}}}


def _escape_label(text: object, max_length: int = 26) -> str:
    """Return `text` truncated to `max_length` and escaped, since Plotly interprets tags and entities in labels."""
    label = " ".join(str(text).split())
    return html.escape(label if len(label) <= max_length else label[: max_length - 1] + "…", quote=False)


def _serialize_array(data: ArrayLike) -> list[Any]:
    """Return `data` as lists: floats to five significant digits, times in ISO 8601, and None for missing values."""
    array = np.asarray(data)
    if array.ndim > 1:
        return [_serialize_array(row) for row in array]
    if array.dtype.kind == "M":
        return [None if time == "NaT" else time for time in np.datetime_as_string(array, unit="s").tolist()]
    if array.dtype.kind in "iu":
        return list(array.tolist())
    numbers = array.astype(float)
    finite = np.isfinite(numbers)
    numbers[~finite] = 0
    scale = 10 ** np.maximum(4 - np.floor(np.log10(np.maximum(np.abs(numbers), 1e-18))), 0)
    rounded = np.rint(numbers * scale) / scale
    return list((rounded if finite.all() else np.where(finite, rounded, np.array(None))).tolist())


def _build_axis(title: str, **options: Any) -> Options:
    """Return a Plotly axis with `title` and further `options`."""
    return {"title": {"text": _escape_label(title, 60)}, **options}


def _build_named_axis(names: Iterable[object], **options: Any) -> Options:
    """Return an axis with `names` at 0, 1, 2... A category axis would merge equal names and parse numbers or dates."""
    ticks = [_escape_label(name, 24) for name in names]
    return {"tickvals": list(range(len(ticks))), "ticktext": ticks, "showgrid": False, "zeroline": False, **options}


def _build_row_axis(names: list[Any]) -> Options:
    """Return a vertical axis that lists `names` from top to bottom."""
    return _build_named_axis(names, range=[len(names) - 0.5, -0.5], ticklabelstandoff=6)


def _build_scatter(mode: str, x: ArrayLike, y: ArrayLike, **options: Any) -> Options:
    return {"type": "scatter", "mode": mode, "x": _serialize_array(x), "y": _serialize_array(y), **options}


def _expand_kinds(kinds: Kinds, count: int) -> list[str]:
    return [kinds] * count if isinstance(kinds, str) else list(kinds)


def plot_intervals(
    caption: str, names: Iterable[object], kinds: Kinds, intervals: ArrayLike, title: str, is_filled: ArrayLike = True
) -> Chart:
    """Return a dot plot of `intervals`: (value, low, high) for each of `names`. Dots are hollow unless `is_filled`."""
    names = list(names)
    row_kinds = np.array(_expand_kinds(kinds, len(names)))
    value, low, high = np.asarray(intervals, dtype=float).reshape(-1, 3).T
    symbols = np.where(np.broadcast_to(is_filled, len(names)), "circle", "circle-open")
    data = []
    for kind in sorted(set(row_kinds.tolist())):
        rows, colour = np.flatnonzero(row_kinds == kind), KIND_COLOURS.get(kind, BLUE)
        errors = {"array": _serialize_array((high - value)[rows]), "arrayminus": _serialize_array((value - low)[rows])}
        trace = _build_scatter("markers", value[rows], rows, name=_escape_label(kind), hoverinfo="x+text")
        trace["text"] = [_escape_label(names[row], 80) for row in rows]
        trace["marker"] = {"color": colour, "size": 10, "symbol": symbols[rows].tolist()}
        trace["error_x"] = {"type": "data", "symmetric": False, "color": colour, "width": 0, **errors}
        data.append(trace)
    axes = {"xaxis": _build_axis(title, rangemode="tozero", zerolinewidth=2), "yaxis": _build_row_axis(names)}
    return _build_chart(caption, data, 110 + _ROW_HEIGHT * len(names), **axes, showlegend=len(data) > 1)


def plot_bars(caption: str, names: Iterable[object], values: ArrayLike, title: str, kinds: Kinds = ()) -> Chart:
    """Return a horizontal bar chart of `values` by `names`, coloured by the voter `kinds`."""
    names = list(names)
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": _serialize_array(values),
        "y": list(range(len(names))),
        "hovertext": [_escape_label(name, 80) for name in names],
        "hoverinfo": "x+text",
        "marker": {"color": [KIND_COLOURS.get(kind, BLUE) for kind in _expand_kinds(kinds, len(names))] or BLUE},
    }
    height = 80 + _ROW_HEIGHT * len(names)
    return _build_chart(caption, [trace], height, xaxis=_build_axis(title), yaxis=_build_row_axis(names))


@dataclass(frozen=True)
class Line:
    """One series of a line chart."""

    name: str
    x: ArrayLike
    y: ArrayLike
    kind: str = ""
    """A voter's kind gives the line that kind's colour; `guide` is a grey reference."""
    is_secondary: bool = False
    """Whether it uses the secondary y axis."""


def get_sample_indexes(length: int, max_count: int = MAX_POINTS) -> Ints:
    """Return up to `max_count` evenly spaced indexes below `length`, including the first and the last."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(np.int64)


def plot_lines(
    caption: str, curves: Iterable[Line], x_title: str, y_title: str, y2_title: str = "", ticks: Iterable[object] = ()
) -> Chart:
    """Return a line chart of `curves`. `ticks` labels the x values 0, 1, 2..."""
    data: list[Options] = []
    colour_counts: Counter[str] = Counter()
    for curve in curves:
        colour = GREY if curve.kind == "guide" else KIND_COLOURS.get(curve.kind, PALETTE[len(data) % len(PALETTE)])
        # Voters of one kind share a colour, so the dash pattern distinguishes them.
        dash = "dot" if curve.kind == "guide" else _DASHES[colour_counts[colour] % len(_DASHES)]
        colour_counts[colour] += 1
        x, y = np.asarray(curve.x), np.asarray(curve.y)
        rows = get_sample_indexes(len(x), 4 * MAX_POINTS) if len(x) > 4 * MAX_POINTS else slice(None)
        mode = "lines+markers" if len(x) <= 12 and curve.kind != "guide" else "lines"
        line, y_axis = {"color": colour, "dash": dash, "width": 2}, "y2" if curve.is_secondary else "y"
        data.append(_build_scatter(mode, x[rows], y[rows], name=_escape_label(curve.name), yaxis=y_axis, line=line))
    tick_options = _build_named_axis(names) if (names := list(ticks)) else {}
    axes = {"xaxis": _build_axis(x_title, zeroline=False) | tick_options, "yaxis": _build_axis(y_title)}
    if y2_title:
        axes["yaxis2"] = _build_axis(y2_title, overlaying="y", side="right", showgrid=False, tickmode="auto")
    return _build_chart(caption, data, 320 + 12 * len(data), **axes, showlegend=len(data) > 1)


def plot_bands(caption: str, x: Ints, bands: Mapping[str, Floats], x_title: str, y_title: str) -> Chart:
    """Return a line with a shaded interval for each of `bands`, whose rows are (value, low, high) at each of `x`."""
    data = []
    for index, (name, intervals) in enumerate(bands.items()):
        (value, low, high), colour = intervals.T, _SIDE_COLOURS.get(name, PALETTE[index % len(PALETTE)])
        outline = np.append(x, x[::-1]), np.append(high, low[::-1])
        area: Options = {
            "fill": "toself",
            "fillcolor": colour,
            "opacity": 0.15,
            "showlegend": False,
            "hoverinfo": "skip",
        }
        line = {"color": colour, "dash": _DASHES[index % len(_DASHES)], "width": 2}
        data.append(_build_scatter("none", *outline, legendgroup=name, **area))
        data.append(_build_scatter("lines", x, value, legendgroup=name, name=_escape_label(name), line=line))
    return _build_chart(caption, data, 360, xaxis=_build_axis(x_title), yaxis=_build_axis(y_title), showlegend=True)


def plot_heatmap(caption: str, table: pd.DataFrame, y_title: str = "") -> Chart:
    """Return a heatmap of `table`, centred on zero. `_MIN_SCALE` keeps noise from getting a saturated colour."""
    return _plot_cells(caption, table.to_numpy(float), list(table.index), list(table.columns), ("", y_title), "z.2f")


def plot_confusion(caption: str, counts: Ints, names: list[str], titles: Titles = ("Answer", "Outcome")) -> Chart:
    """Return a heatmap of the confusion matrix `counts`, with `names` on both axes."""
    chart = _plot_cells(caption, counts.astype(float), names, names, titles, ",.0f")
    chart["figure"]["layout"]["height"] = 110 + max(26 * len(names), 110)
    return chart


def _plot_cells(caption: str, cells: Floats, rows: list[Any], columns: list[Any], titles: Titles, spec: str) -> Chart:
    limit = float(np.nanmax(np.abs(cells), initial=_MIN_SCALE))
    trace = {
        "type": "heatmap",
        "z": _serialize_array(cells),
        "zmin": -limit,
        "zmax": limit,
        "colorscale": list(map(list, _COLOUR_SCALE)),
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "text": [["" if np.isnan(cell) else format(cell, spec) for cell in row] for row in cells],
        "texttemplate": "%{text}",
        "hovertext": [[f"{_escape_label(row, 60)}, {_escape_label(column, 60)}" for column in columns] for row in rows],
        "hovertemplate": "%{hovertext}: %{z}<extra></extra>",
        "hoverongaps": False,
    }
    x_axis = _build_named_axis(columns, side="top", **_build_axis(titles[0]))
    y_axis = _build_row_axis(rows) | _build_axis(titles[1])
    return _build_chart(caption, [trace], 110 + 26 * len(rows), xaxis=x_axis, yaxis=y_axis)


def plot_scatter(caption: str, points: pd.DataFrame) -> Chart:
    """Return a scatter plot of `points`, which has `x`, `y`, `group` and the hover `text`."""
    data = []
    for index, (group, rows) in enumerate(sorted(points.groupby("group"), key=lambda pair: -len(pair[1]))):
        marker = {"color": PALETTE[index % 6], "symbol": _SHAPES[index // 6 % 6], "size": 6, "opacity": 0.75}
        options = {
            "name": _escape_label(group, 44),
            "text": [_escape_label(text, 90) for text in rows["text"]],
            "marker": marker,
        }
        data.append(_build_scatter("markers", rows["x"], rows["y"], hoverinfo="text", **options))
    return _build_chart(caption, data, 480, xaxis=_HIDDEN_AXIS, yaxis=_HIDDEN_AXIS, showlegend=True)


def plot_network(caption: str, nodes: pd.DataFrame, links: list[tuple[str, str]]) -> Chart:
    """Return a graph of `nodes` (`x`, `y`, `kind` as colour and `group` as shape, indexed by voter) and `links`."""
    x, y = ([end for a, b in links for end in (nodes[axis][a], nodes[axis][b], np.nan)] for axis in "xy")
    line = {"color": GREY, "width": 1}
    data = [_build_scatter("lines", x, y, hoverinfo="skip", line=line, opacity=0.5, showlegend=False)]
    for index, (group, rows) in enumerate(nodes.groupby("group", sort=False)):
        marker = {"color": [KIND_COLOURS[kind] for kind in rows["kind"]], "symbol": _SHAPES[index % 6], "size": 15}
        labels = {
            "text": [_escape_label(name, 20) for name in rows.index],
            "textposition": "top center",
            "cliponaxis": False,
        }
        trace = _build_scatter("markers+text", rows["x"], rows["y"], name=_escape_label(group, 44), hoverinfo="text")
        data.append(trace | labels | {"marker": marker})
    axis = {**_HIDDEN_AXIS, "range": [-1.9, 1.9]}
    return _build_chart(caption, data, 460, xaxis=axis, yaxis=axis, showlegend=True)

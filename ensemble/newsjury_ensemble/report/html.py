"""HTML rendering of sections. One template renders them all."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from html import escape
from importlib.metadata import distribution, version
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json

from newsjury_ensemble import study
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.run import Run
from newsjury_ensemble.study.formatting import Table

Links = Mapping[str, Callable[[str], str]]

ASSETS = Path(__file__).parent / "assets"
_STYLESHEET = Path(__file__).parents[1] / "static" / "newsjury" / "style.css"


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(json=_serialize_json, body=_render_rows)
    return environment


def _serialize_json(value: object) -> str:
    """Return `value` as JSON for a script element. Several times faster than `json.dumps` on chart data."""
    return to_json(value, inf_nan_mode="null").decode().replace("<", "\\u003c")


def _render_rows(table: Table, links: Links) -> str:
    """Return the rows of `table` as HTML. A template loop is several times slower per cell."""
    columns = []
    for name, numeric, cells in zip(table["columns"], table["numeric"], zip(*table["rows"], strict=True), strict=False):
        if numeric:
            columns.append([f'<td class="number">{cell.replace("<", "&lt;")}</td>' for cell in cells])
        else:
            cell_html = {cell: _render_cell(cell, links.get(name)) for cell in set(cells)}
            columns.append([cell_html[cell] for cell in cells])
    return "".join(f"<tr>{''.join(row)}</tr>\n" for row in zip(*columns, strict=True))


def _render_cell(text: str, link: Callable[[str], str] | None) -> str:
    if text and link:
        return f'<td><a href="{escape(link(text))}">{escape(text)}</a></td>'
    return f'<td class="long">{escape(text)}</td>' if len(text) > 30 else f"<td>{escape(text)}</td>"


def plotly_script() -> Path:
    """Return the path of `plotly.min.js` in the installed Plotly distribution."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def fragment(sections: Iterable[study.Section], links: Links | None = None, key: str = "") -> str:
    """Return `sections` as HTML with no inline script or style.

    `links` maps a column name, such as `voter`, to a function from a cell's text to its URL. With the page's `key`, a
    long page begins with a table of contents.
    """
    return _get_environment().get_template("sections.html").render(sections=list(sections), links=links or {}, key=key)


def render(
    run: Run, board: pd.DataFrame, progress: Progress = null_progress, pages: list[study.Page] | None = None
) -> str:
    """Return the report for `run` and its leaderboard `board`, as one HTML document that opens offline.

    Pass `pages` if `study.pages` has already computed them; otherwise `progress` reports that computation.
    """
    template = _get_environment().get_template("report.html")
    return template.render(
        heading=study.build_heading(run.evidence.settings),
        notes=run.notes,
        pages=study.pages(run, board, progress) if pages is None else pages,
        links={},
        version=version("newsjury"),
        styles=[path.read_text(encoding="utf-8") for path in (_STYLESHEET, ASSETS / "analysis.css")],
        scripts=[path.read_text(encoding="utf-8") for path in (plotly_script(), ASSETS / "analysis.js")],
    )

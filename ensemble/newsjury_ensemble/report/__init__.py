"""Sections as HTML: a fragment for the site, or one file that opens offline."""

from newsjury_ensemble.report.html import ASSETS, fragment, plotly_script, render

__all__ = ["ASSETS", "fragment", "plotly_script", "render"]

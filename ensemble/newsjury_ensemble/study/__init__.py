"""The analysis as JSON-serializable sections, which both the report and the site's pages render."""

from newsjury_ensemble.study.base import Page, Section, Standing
from newsjury_ensemble.study.layout import build_heading, pages, voter_page
from newsjury_ensemble.study.sections.model import build_model_sections
from newsjury_ensemble.study.sections.signal import signal_page
from newsjury_ensemble.study.sections.story import story_sections
from newsjury_ensemble.study.sections.voter import voter_sections

__all__ = [
    "Page",
    "Section",
    "Standing",
    "build_heading",
    "build_model_sections",
    "pages",
    "signal_page",
    "story_sections",
    "voter_page",
    "voter_sections",
]

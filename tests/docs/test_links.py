"""Links between the manual's pages, with anchors as GitHub makes them from headings."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def iter_links(page):
    """Each relative link's file and anchor."""
    for url in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = url.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def get_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        (file.name, anchor)
        for file, anchor in iter_links(page)
        if not file.exists() or (anchor and anchor not in get_anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert {page.resolve() for page in PAGES[2:]} <= {file for file, _ in iter_links(PAGES[0])}
    shown = {file for page in PAGES for file, _ in iter_links(page) if file.suffix == ".png"}
    assert shown == {file.resolve() for file in (ROOT / "docs").rglob("*.png")}


def test_module_paths_in_the_developer_guide_exist():
    roots = {"site": "platform/newsjury", "app": "annotation/newsjury_annotation", "lib": "ensemble/newsjury_ensemble"}
    paths = re.findall(r"\b(site|app|lib)/([\w/]+(?:\.py)?)", (ROOT / "docs" / "developing.md").read_text())
    assert len(paths) > 20
    assert [path for prefix, path in paths if not (ROOT / roots[prefix] / path).exists()] == []

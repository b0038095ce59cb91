import re
import shutil
from dataclasses import replace

import pytest

from newsjury_ensemble import Settings, backtest, report, study
from newsjury_ensemble.simulate import Voter, newsroom

MARKUP = "</script><b>x"


@pytest.fixture(scope="module")
def results():
    voters = [Voter(MARKUP, MARKUP, 0.9), Voter("=1+1", "crowd", 0.7)]
    tables = newsroom(120, days=3, voters=voters, labels=["positive", MARKUP]).tables
    tables["stories"] = tables["stories"].assign(headline=MARKUP, topics=[MARKUP, "=2+2"] * 60)
    results = backtest(**tables, horizons="5m", models="none", simulated=True)
    return replace(results, run=replace(results.run, notes=[f"A note on {MARKUP}."]))


@pytest.fixture(scope="module")
def pages(results):
    return study.pages(results.run, results.leaderboard)


def test_user_text_is_escaped(results, pages):
    html = report.render(results.run, results.leaderboard, pages=pages)
    assert "<b>x" not in html
    assert "A note on &lt;/script&gt;&lt;b&gt;x." in html
    assert ",'=1+1," in pages[1]["sections"][0]["tables"][0]["csv"]


def test_fragment_has_no_inline_script_or_style(pages):
    html = report.fragment(
        [section for page in pages for section in page["sections"]], {"voter": lambda name: f"/{name}"}
    )
    assert set(re.findall("<script[^>]*>", html)) == {'<script type="application/json">'}
    assert not re.search(r"<[^>]* (style|on\w+)=", html)
    assert '<a href="/=1+1">' in html


def test_report_is_deterministic(results, pages):
    assert results.report() == report.render(results.run, results.leaderboard, pages=pages)


@pytest.mark.parametrize(
    ("settings", "title", "badge"),
    [
        ({}, "Forecast results", "replay"),
        ({"mode": "live"}, "Forecast results", "live"),
        ({"protocol": "cv"}, "Cross-validation: not a forecast", "cv"),
        ({"protocol": "textbook"}, "Textbook workflow: not a forecast", "replay"),
        ({"reaction": True}, "Reaction to the news", "reaction"),
        ({"simulated": True}, "Forecast results", "simulated"),
    ],
)
def test_heading_states_mode_and_protocol(settings, title, badge):
    heading = study.build_heading(Settings(**settings))
    assert heading["title"] == title
    assert badge in heading["badges"]


@pytest.mark.browser
def test_report_renders_and_downloads_offline_on_a_narrow_viewport(results, pages, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    (path := tmp_path / "report.html").write_text(report.render(results.run, results.leaderboard, pages=pages), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(offline=True, viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        page.get_by_role("link", name="label", exact=True).click()
        label_page = page.locator('[data-page="#page-label"]')
        expect(label_page.locator("[data-chart]").last.locator("svg").first).to_be_visible(timeout=60_000)
        assert MARKUP in label_page.locator("[data-chart]").first.locator(".ytick").all_text_contents()
        with page.expect_download() as download:
            label_page.get_by_role("button", name="Download CSV").first.click()
        assert download.value.path().read_text("utf-8") == pages[1]["sections"][0]["tables"][0]["csv"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert not errors


def test_sections_that_differ_by_target_share_a_contents_link():
    titles = ["ANOVA", "Ceiling, at 1m", "Ceiling, at 5m", "Ceiling, at 1h", "Index"]
    html = report.fragment([{"title": title, "answer": ""} for title in titles], key="study")
    assert re.findall(r'href="#study-(\d)">(.*?)<', html) == [("1", "ANOVA"), ("2", "Ceiling"), ("5", "Index")]

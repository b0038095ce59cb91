"""A researcher repeats the human-machine study in a browser, on a served site with real workers.

The stories and prices are simulated, and the annotators are scripts.
"""

import re

import numpy as np
import pandas as pd
import pytest
import requests
from playwright.sync_api import expect
from tests.fixtures import steps
from tests.fixtures.steps import LONG_TIMEOUT, click, open_page

from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.browser
QUOTAS = {"crowd": 9, "trained": 3, "expert": 1}
ERROR_RATES = {"none": 0.45, "some": 0.25, "professional": 0.05}
"""The probability that a scripted annotator inverts its label, by its stated finance experience."""


class Annotator:
    """Joins by an invitation and fills in the profile as a browser would, then votes through the labelling API."""

    def __init__(self, link, name, finance, is_positive, seed):
        self.is_positive, self.finance, self.rng = is_positive, finance, np.random.default_rng(seed)
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.get(link)
        welcome = self.post(link, data={"username": name, "password1": steps.PASSWORD, "password2": steps.PASSWORD})
        traits = {"age": 20 + seed * 7 % 40, "gender": ("female", "male")[seed % 2], "finance": finance}
        card = self.post(welcome.url, data=traits | {"region": ("Asia", "Europe")[seed // 2 % 2]})
        self.api = re.sub(r"/p/([^/]+)/label/", r"/api/v1/projects/\1", card.url)

    def post(self, url, **body):
        response = self.http.post(url, headers={"X-CSRFToken": self.http.cookies["csrftoken"]}, **body)
        assert response.ok, response.text
        return response

    def vote_on_batch(self):
        stories = self.post(f"{self.api}/batches").json()["stories"]
        for story in stories:
            positive = self.is_positive(story) != (self.rng.random() < ERROR_RATES[self.finance])
            vote = {"label": "positive" if positive else "non-positive", "seconds": 2 + self.rng.exponential(6)}
            self.post(f"{self.api}/votes", json={"story": story["id"], **vote})
        return len(stories)


def prepare_project(admin, files, size, **settings):
    """Create a project, draw its sample, and return each group's invitation URL."""
    steps.create_project(admin, "Study", **settings)
    steps.import_files(admin, files, retrain=False)
    open_page(admin, "Sample")
    admin.get_by_label("Stories to draw").fill(str(size))
    admin.get_by_label("Train and score on the sample alone").check()
    click(admin, "Draw")
    expect(admin.get_by_text(f"Drew {size} stories")).to_be_visible()
    open_page(admin, "Instructions")
    admin.locator("[name=asks_profile]").check()
    admin.locator("button[value=asking]").click()
    links = {}
    for group in QUOTAS:
        links[group] = steps.create_invitation(admin, group)
        admin.get_by_label("Rest after a batch").fill("0")
        click(admin, "Save")
    return links


def fill_quotas(tab, links, is_positive, crowd_size):
    """Label one batch in the browser and the rest through the API. Return the number of votes."""
    page = steps.sign_up(tab(), links["crowd"], "walk-in")
    page.get_by_label("Age").fill("33")
    with page.expect_response("**/batches") as leased:
        click(page, "Continue")
    batch = leased.value.json()["stories"]
    for ordinal, story in enumerate(batch, 1):
        expect(page.get_by_text(f"{ordinal} of {len(batch)}", exact=True)).to_be_visible()
        with page.expect_response("**/votes"):
            page.keyboard.press("1" if is_positive(story) else "2")
        if ordinal == len(batch) - 1:
            # Without a rest period the page would lease another batch and hold its slots.
            page.route("**/batches", lambda route: route.fulfill(json={"stories": []}))
    page.context.close()
    roles = [("crowd", list(ERROR_RATES)[ordinal % 3]) for ordinal in range(crowd_size)]
    roles += [("trained", "some")] * 3 + [("expert", "professional")]
    scripts = [
        Annotator(links[group], f"{group}-{index}", finance, is_positive, index)
        for index, (group, finance) in enumerate(roles)
    ]
    vote_count = len(batch)
    while cast_count := sum(script.vote_on_batch() for script in scripts):
        vote_count += cast_count
    return vote_count


def run_study(admin):
    open_page(admin, "Models")
    click(admin, "Choose learners and features", "link")
    click(admin, "Run the study")
    expect(admin.get_by_role("heading", name="Forecast results")).to_be_visible(**LONG_TIMEOUT)


def download_report(admin, tab, directory):
    """Download the report and return a page that opens it offline."""
    open_page(admin, "Report")
    with admin.expect_download() as download:
        click(admin, "Download the report", "link")
    download.value.save_as(directory / "report.html")
    report = tab(offline=True)
    report.goto((directory / "report.html").as_uri())
    return report


def open_section(report, page, title):
    report.get_by_role("navigation", name="Parts of the report").get_by_role("link", name=page, exact=True).click()
    return report.locator("section:visible", has=report.get_by_role("heading", name=title)).first


def download_table(section, caption):
    with section.page.expect_download() as download:
        section.locator(f'[data-download^="{caption}"]').dispatch_event("click")
    return pd.read_csv(download.value.path())


@pytest.mark.parametrize("parsed", [False, pytest.param(True, marks=pytest.mark.download)])
def test_study_from_labelling_to_downloaded_report(site, new_page, parsed):
    dataset, size = newsroom(260, days=80), 180
    positive_ids = set(dataset.outcomes["story"][dataset.outcomes["label"] == "positive"])
    files = steps.write_files(site.directory, {"stories": dataset.stories, "prices": dataset.prices})
    site.serve()
    admin = steps.sign_up(new_page(), site.setup_link, "root")
    links = prepare_project(admin, files, size, horizons="5m, 1h")
    assert fill_quotas(new_page, links, lambda story: story["id"] in positive_ids, crowd_size=10) == size * sum(
        QUOTAS.values()
    )

    if parsed:
        run_study(admin)
    else:
        # The same design, on the families that need no download.
        steps.change_settings(admin, protocol="holdout", preset="paper", features="bow")
        steps.change_settings(admin, study="full", rank_features="bow, lsa")
        steps.run_retraining(admin)
    report = download_report(admin, new_page, site.directory)

    leaderboard = download_table(open_section(report, "5m", "Leaderboard"), "Leaderboard").set_index("voter")
    learners = [f"model:{name}" for name in ("lr", "nb", "svm", "cart", "adaboost", "forest")]
    groups = [f"group:{name}" for name in QUOTAS]
    assert set(leaderboard.index) >= {*learners, *groups, "best-crowd", "ew", "ew-humans", "ew-machines", "walk-in"}
    # People and models are scored on the same stories: the last 30% of the sample.
    assert 0.28 * size <= leaderboard["n"].max() <= 0.3 * size
    assert leaderboard["n"][[*learners, *groups]].nunique() == 1
    assert leaderboard.loc["group:expert", "mcc"] > 0.3
    tests = download_table(open_section(report, "5m", "Ten-block evaluation"), "Means and t-tests").set_index("voter")
    assert tests.loc["group:expert", "mean_mcc"] > 0.3
    odds = download_table(open_section(report, "Crowd", "Who makes mistakes?"), "Logistic regression").set_index("term")
    assert odds.loc["finance: none (against some)", "odds_ratio"] > 1
    families = download_table(open_section(report, "Study", "Feature families"), "Feature families")
    assert families["mcc_of_ew"].max() > 0.3
    assert set(families["features"]) >= ({"bow", "frames", "bow+frames+affect"} if parsed else {"bow", "lsa"})
    for page, title in [
        ("5m", "Weights over time"),
        ("5m", "Stress test"),
        ("Study", "ANOVA"),
        ("Study", "Sentiment index"),
        ("Crowd", "response time"),
        ("Crowd", "The best crowd"),
    ]:
        (chart_section := open_section(report, page, title)).scroll_into_view_if_needed()
        expect(chart_section.locator("[data-chart] svg").first).to_be_visible()
    click(report, "Model details", "link")
    report.get_by_role("navigation", name="On this page").get_by_role("link", name="model:nb").click()
    expect(report.get_by_text(re.compile("model:nb shows"))).to_be_in_viewport()
    assert "Traceback" not in site.log

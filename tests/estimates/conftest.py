import numpy as np
import pandas as pd
import pytest
from tests.fixtures.projects import run_queued_jobs


def simulate_corpus(count, start=0):
    """Return simulated stories from two outlets, with the true label in `truth`. Most texts reveal it."""
    rng = np.random.default_rng(start)
    outlets = rng.choice(["Herald", "Courier"], count)
    is_biased = rng.random(count) < np.where(outlets == "Herald", 0.6, 0.15)
    tones = np.where(is_biased ^ (rng.random(count) < 0.05), "outrageous scandal", "official report")
    words = rng.integers(10**6, size=(count, 6))
    return pd.DataFrame(
        {
            "id": [f"s{index}" for index in range(start, start + count)],
            "text": [f"{tone} {' '.join(f'w{word}' for word in row)}" for tone, row in zip(tones, words, strict=True)],
            "outlet": outlets,
            "published_at": [f"2024-03-{index % 28 + 1:02}T12:00Z" for index in range(count)],
            "truth": np.where(is_biased, "yes", "no"),
        }
    )


class Study:
    """A project of unlabelled stories, driven through the API by its admin."""

    def __init__(self, news, story_count):
        self.news, self.project, self.truth = news, news.project, {}
        self.add_stories(story_count)
        news.set_group(quota=1, batch_size=500, pay="0.10")
        self.admin, self.annotator = news.create_api_client("boss", "admin"), news.create_api_client("ann")
        self.set_goal()

    def add_stories(self, count):
        corpus = simulate_corpus(count, len(self.truth))
        self.truth |= dict(zip(corpus["id"], corpus.pop("truth"), strict=True))
        self.news.import_table("stories", corpus)

    def set_goal(self, **goal):
        response = self.admin.post("estimates", {"by": "outlet", "margin": 0.1, **goal})
        assert response.status_code == 200, response.content
        self.pk = response.json()["id"]
        self.path = f"estimates/{self.pk}"

    def get_estimate(self):
        return self.admin.get(self.path).json()

    def compute_result(self):
        """Recompute the estimate, and return its result."""
        from newsjury.estimates.services import enqueue_estimate

        enqueue_estimate(self.project.estimates.get(pk=self.pk))
        run_queued_jobs()
        estimate = self.get_estimate()
        assert estimate["state"] == "current", estimate["job"]
        return estimate["result"]

    def draw_wave(self, size=None):
        """Draw the next wave, and return the keys of its stories."""
        from newsjury.estimates.sample import load_sample

        wave = self.get_estimate()["next_wave"]
        assert self.admin.post(f"{self.path}/waves", {"wave": wave, "size": size}).status_code == 202
        run_queued_jobs()
        return load_sample(self.project).query("wave == @wave")["story"].tolist()

    def import_labels(self, keys, kind="outcomes", **columns):
        table = pd.DataFrame({"story": keys, "label": [self.truth[key] for key in keys], **columns})
        self.news.import_table(kind, table)


@pytest.fixture
def study(make_project):
    return Study(make_project(labels="yes,no"), 400)

"""A live project through a simulated trading day, under a controlled clock."""

import pandas as pd
import pytest

from newsjury.live.models import ClosedStory, Resolution
from newsjury_ensemble.simulate import newsroom

OPPOSITE_LABELS = {"positive": "non-positive", "non-positive": "positive"}


def test_simulated_trading_day(advance_clock, make_project, run_tick, clear_state_cache):
    dataset = newsroom(180, days=6, text_skill=0.9, impact=0.02)
    start = dataset.prices["timestamp"].max().normalize()
    today = dataset.stories[dataset.stories["published_at"] > start]
    true_labels = dataset.outcomes.set_index("story")["label"]
    advance_clock(seconds=(start - advance_clock()).total_seconds())
    project = make_project(live=True, delay="30s", horizons="5m", panel=False)
    history = dataset.stories.drop(today.index)
    project.import_table("stories", history)
    project.import_table("prices", dataset.prices[dataset.prices["timestamp"] < start])
    project.import_table("outcomes", dataset.outcomes[dataset.outcomes["story"].isin(history["id"])])
    project.run_training()
    assert project.export_table("forecasts").empty
    assert project.export_table("leaderboard").empty

    ann, bob = project.create_api_client("ann", group="expert"), project.create_api_client("bob")
    prices, prices_until = dataset.prices, start
    today = today[~(today["published_at"].diff() <= pd.Timedelta(minutes=1))]
    for index, (row, story) in enumerate(today.iterrows()):
        now = advance_clock(seconds=(story["published_at"] - advance_clock()).total_seconds())
        project.import_table("prices", prices[(prices["timestamp"] > prices_until) & (prices["timestamp"] <= now)])
        project.import_table("stories", today.loc[[row]], arriving=True)
        prices_until = now
        run_tick(["live"])
        assert (
            ann.vote_on_batch(true_labels[story["id"]])
            == bob.vote_on_batch(OPPOSITE_LABELS[true_labels[story["id"]]])
            == [story["id"]]
        )
        if index == len(today) // 2:
            morning = project.export_table("forecasts")
            project.run_training()
            assert project.project.trainings.first().story_count == len(history) + index
            clear_state_cache()
        advance_clock(seconds=31)
        run_tick(["live"])
        project.import_table("outcomes", dataset.outcomes[dataset.outcomes["story"] == story["id"]])
    advance_clock(days=1)
    project.import_table("prices", prices[prices["timestamp"] > prices_until])
    run_tick()

    table = project.export_table("forecasts")
    assert table.head(len(morning)).equals(morning)
    assert set(table["late"]) == {"no"}
    for (_, voter), rows in table.groupby(["target", "voter"]):
        assert voter == "best-crowd" or rows["story"].tolist() == today["id"].tolist()
    assert {"model:lr", "majority", "group:expert", "dawid-skene", "ew", "jury"} <= set(table["voter"])
    jury = table.query("voter == 'jury' and target == 'label'")
    assert jury["training"].nunique() == jury["weights_from"].nunique() == 2
    assert jury["outcomes_learned"].astype(int).tolist() == list(range(len(history), len(history) + len(today)))

    outcomes = project.export_table("outcomes").set_index(["story", "target"])
    returns = Resolution.objects.filter(target="5m").values_list("story__key", "value")
    assert len(returns) >= len(today) - 1
    for key, value in returns:
        assert value == pytest.approx(float(outcomes.loc[(key, "5m"), "return"]))

    weights = {
        row[0]: row[3] for row in ClosedStory.objects.latest("number").forecasts.get(target="label").contributions
    }
    assert weights[str(ann.member.voter_id)] > weights["model:lr"]
    leaderboard = project.export_table("leaderboard").set_index(["target", "voter"]).loc["label"]
    assert set(leaderboard.drop("best-crowd", errors="ignore")["n"]) == {str(len(today))}
    assert float(leaderboard.loc["jury", "accuracy"]) > 0.9 > float(leaderboard.loc["majority", "accuracy"])
    response = project.create_api_client("eve", "analyst").get(
        "forecasts", voter="jury", target="5m", story=today["id"].iloc[0]
    )
    assert response.status_code == 200
    assert today["id"].iloc[0] in response.text

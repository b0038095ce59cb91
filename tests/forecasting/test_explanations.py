from datetime import timedelta

import pandas as pd
import pytest

from newsjury.analysis import services
from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job_inline
from newsjury.live.services.closing import close_next_stories


def test_vote_is_explained_by_its_original_fit(project, get_page_after_jobs):
    project.run_training()
    client = project.create_client("ann", "analyst")
    assert "models/vote/?id=s31" in client.get(project.get_url("story/?id=s31")).text
    response = get_page_after_jobs(client, project.get_url("models/vote/?id=s31&voter=model:nb"))
    recorded = project.export_table("forecasts").set_index(["story", "voter"]).loc["s31", "model:nb"]
    vote = response.context["selected_vote"]
    assert (vote["voter"], vote["label"], vote["recorded"]) == ("model:nb", "negative", None)
    assert vote["probability"] == pytest.approx(float(recorded["p_negative"]), abs=1e-5)
    assert 20 <= vote["stories"] <= 31
    assert response.context["top_words"][0]["word"] == "collapsed"
    assert "collaps" in vote["features"][0]["feature"]
    client.get(project.get_url("models/vote/?id=s31&voter=model:lr"))
    assert Job.objects.filter(kind="model-reasons").count() == 1


def test_story_without_model_vote_shows_reason(project, get_page_after_jobs):
    client = project.create_client()
    assert "not been trained" in client.get(project.get_url("models/vote/?id=s1")).text
    project.run_training()
    project.import_table("stories", "id,text\nlate,Acme sales soared")
    for key in ("s1", "late"):
        assert (
            "No model voted on this story"
            in get_page_after_jobs(client, project.get_url(f"models/vote/?id={key}")).text
        )
    assert client.get(project.get_url("models/vote/?id=nothing%00")).status_code == 404


def test_seal_blocks_models_fitted_on_sealed_period(project, get_page_after_jobs):
    project.run_training()
    client = project.create_client()
    text_url = client.post(
        project.get_url("models/text/"), {"text": "Acme sales soared", "symbol": "", "action": "try"}
    ).url
    assert all(
        "selected_vote" in get_page_after_jobs(client, url).context
        for url in (text_url, project.get_url("models/vote/?id=s55"))
    )
    services.seal_period(project.project, "admin", "2024-02-20", None, None)
    assert "selected_vote" not in get_page_after_jobs(client, project.get_url("models/vote/?id=s55")).context
    assert client.get(text_url).status_code == 302
    assert "selected_vote" in get_page_after_jobs(client, project.get_url("models/vote/?id=s31")).context
    project.update_fields(stored_settings=project.project.stored_settings | {"protocol": "cv"})
    project.run_training()
    assert "until it is unsealed" in get_page_after_jobs(client, project.get_url("models/vote/?id=s31")).text


def test_stale_models_enqueue_retraining_from_page(project, get_page_after_jobs, simulate_upgrade):
    project.run_training()
    simulate_upgrade()
    client, url = project.create_client(), project.get_url("models/vote/?id=s31")
    assert "being trained again" in get_page_after_jobs(client, url).text
    assert Job.objects.filter(kind="train", state="queued").exists()
    client.post(url, {"action": "again"})
    project.run_training()
    assert "selected_vote" in get_page_after_jobs(client, url).context


def test_typed_text_is_scored_and_escaped(project, get_page_after_jobs):
    project.run_training()
    client = project.create_client()

    def submit_text(text):
        return get_page_after_jobs(
            client, client.post(project.get_url("models/text/"), {"text": text, "action": "try"}).url
        )

    response = submit_text("Evex sales collapsed <script>alert(1)</script>")
    assert [vote["label"] for vote in response.context["result"]["votes"]] == ["negative"] * 2
    assert "<script>alert" not in response.text and "Together, the models say negative" in response.text
    assert submit_text("soared").context["selected_vote"]["label"] == "positive"
    assert "The models abstain" in submit_text("?!").text
    assert (
        "at most 5,000"
        in client.post(project.get_url("models/text/"), {"text": "a" * 5001, "action": "try"}, follow=True).text
    )


def test_live_vote_uses_original_models_or_reports_fallback(make_project, advance_clock, get_page_after_jobs):
    project = make_project(labels="positive,negative", live=True)
    texts = [f"Acme sales {verb} in week {week}" for week in range(15) for verb in ("soared", "collapsed")]
    history = {
        "text": texts,
        "label": ["positive", "negative"] * 15,
        "published_at": advance_clock() - timedelta(days=30),
    }
    project.import_table("stories", pd.DataFrame(history))
    project.run_training()
    new_stories = {
        "id": ["a", "b"],
        "text": ["Borea sales collapsed", "Corda sales soared"],
        "published_at": advance_clock(minutes=1),
    }
    project.import_table("stories", pd.DataFrame(new_stories))
    client = project.create_client()
    assert "No model has voted" in client.get(project.get_url("models/vote/?id=a")).text
    run_job_inline("model-votes", project.project, lambda *_: None)
    advance_clock(hours=1)
    close_next_stories(project.project)
    project.run_training()
    response = get_page_after_jobs(client, project.get_url("models/vote/?id=a"))
    vote, result = response.context["selected_vote"], response.context["result"]
    assert (result["fit"], result["version"], vote["label"], vote["recorded"]) == ("live", 1, "negative", None)
    project.import_table("outcomes", "story,label\na,positive\nb,negative")
    project.run_training()
    assert get_page_after_jobs(client, project.get_url("models/vote/?id=a")).context["result"]["version"] == 1
    response = get_page_after_jobs(client, project.get_url("models/vote/?id=b"))
    assert "no longer kept" in response.text and "The recorded vote was positive" in response.text

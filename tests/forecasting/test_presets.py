"""The preset buttons of the model selection page."""


def test_paper_preset_is_applied_and_reset(make_project):
    project = make_project(story_count=2)
    admin, url = project.create_client(), project.get_url("models/choose/")
    admin.post(url, {"action": "paper"})
    project.project.refresh_from_db()
    settings = project.project.settings
    assert (settings.protocol, settings.study, set(settings.families)) == (
        "holdout",
        "full",
        {"bow", "frames", "affect"},
    )
    assert len(settings.learners) == 6 and project.project.jobs.filter(kind="train").exists()
    admin.post(url, {"action": "defaults"})
    project.project.refresh_from_db()
    assert not project.project.stored_settings.keys() & {"protocol", "preset", "study", "features", "models"}

"""The text models' votes on a live story."""

from newsjury.live.models import ClosedStory, ForecastEntry, ModelVotes
from newsjury_annotation.models import Story


def get_live_model_votes(story: Story) -> tuple[int | None, dict[str, list[ForecastEntry]]]:
    """Return the id of the training whose models voted on the live `story`, and their votes by target."""
    training_id, rows_by_target = None, {}
    if pending_votes := ModelVotes.objects.filter(story=story).first():
        training_id, rows_by_target = pending_votes.training, pending_votes.entries
    elif closed_story := ClosedStory.objects.filter(story=story).first():
        training_id = closed_story.training
        rows_by_target = dict(closed_story.forecasts.values_list("target", "entries"))
    model_entries: dict[str, list[ForecastEntry]] = {}
    for target, rows in rows_by_target.items():
        if entries := [entry for entry in map(ForecastEntry._make, rows) if entry.kind == "model"]:
            model_entries[target] = entries
    return training_id, model_entries

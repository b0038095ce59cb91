from typing import Any

from django.db import migrations, models

FIELD_RENAMES = {
    "ledger": {
        "closed": "closed_count",
        "floor": "low_watermark",
        "seen": "resolution_cursor",
        "found": "available_sources",
        "relearn_at": "rebuild_after",
    },
    "modelvotes": {"said": "entries"},
    "forecast": {
        "closing": "closed_story",
        "spare": "is_provisional",
        "outcomes": "outcome_count",
        "said": "entries",
        "reasons": "contributions",
        "early": "early_label",
    },
    "checkpoint": {"origin": "valid_from", "knows": "corrections_until", "closed": "closed_count"},
    "routing": {"on": "enabled", "swept": "sweep_cursor"},
}
# Only related names and help texts change, which the database does not hold.
ALTERED_FIELDS: dict[tuple[str, str], Any] = {
    ("closedstory", "project"): models.ForeignKey(
        "annotation.project", models.CASCADE, related_name="closed_stories", db_index=False
    ),
    ("closedstory", "story"): models.OneToOneField("annotation.story", models.CASCADE, related_name="closed_story"),
    ("closedstory", "votes"): models.JSONField(help_text="A list of `VoteRecord`."),
    ("modelvotes", "entries"): models.JSONField(help_text="By target, a list of `ForecastEntry`."),
    ("forecast", "entries"): models.JSONField(help_text="A list of `ForecastEntry`, with the jury last."),
    ("forecast", "contributions"): models.JSONField(null=True, help_text="A list of `ContributionRecord`, or null."),
    ("resolution", "corrects"): models.BooleanField(default=False, help_text="It changes the label or the return."),
    ("routing", "enabled"): models.BooleanField(default=False, help_text="Story quotas may hold its caps."),
    ("explanation", "targets"): models.JSONField(help_text="Each target's name, `ForecastEntry` and contributions."),
}
FORECAST_ONCE = models.UniqueConstraint(fields=["closed_story", "target"], name="forecast_once")


class Migration(migrations.Migration):
    dependencies = [("live", "0003_late_forecasts_and_savings")]

    operations = [
        migrations.RemoveConstraint("forecast", "forecast_once"),
        migrations.RenameModel("Closing", "ClosedStory"),
        migrations.RenameModel("Board", "LeaderboardCache"),
        *(migrations.RenameField(model, *pair) for model, names in FIELD_RENAMES.items() for pair in names.items()),
        *(migrations.AlterField(model, name, field) for (model, name), field in ALTERED_FIELDS.items()),
        migrations.AddConstraint("forecast", FORECAST_ONCE),
    ]

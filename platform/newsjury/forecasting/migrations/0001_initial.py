import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotation", "0001_initial"),
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="jobs.job",
                    ),
                ),
                ("content", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Training",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "number",
                    models.PositiveIntegerField(default=1, help_text="Counts the project's runs as they finish."),
                ),
                ("folder", models.CharField(blank=True, help_text="Empty once its files are gone.", max_length=200)),
                ("started_at", models.DateTimeField(help_text="When it read the project's data.")),
                ("finished_at", models.DateTimeField()),
                ("settings", models.JSONField()),
                ("targets", models.JSONField()),
                ("stories", models.PositiveIntegerField()),
                ("votes", models.PositiveIntegerField()),
                ("outcomes", models.PositiveIntegerField()),
                ("first_story_at", models.DateTimeField(null=True)),
                ("last_story_at", models.DateTimeField(null=True)),
                ("scores", models.JSONField(default=list, help_text="The models' rows of the leaderboard.")),
                ("notes", models.JSONField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="trainings", to="annotation.project"
                    ),
                ),
            ],
            options={
                "ordering": ["-started_at"],
            },
        ),
    ]

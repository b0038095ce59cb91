import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotation", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Explanation",
            fields=[
                (
                    "story",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="annotation.story",
                    ),
                ),
                ("version", models.JSONField()),
                ("targets", models.JSONField(help_text="A list of each target, the jury's `Said`, and its reasons.")),
            ],
        ),
        migrations.CreateModel(
            name="ModelVotes",
            fields=[
                (
                    "story",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="model_votes",
                        serialize=False,
                        to="annotation.story",
                    ),
                ),
                ("training", models.PositiveBigIntegerField(null=True)),
                ("voted_at", models.DateTimeField()),
                ("said", models.JSONField(help_text="By target, a list of `Said`.")),
            ],
        ),
        migrations.CreateModel(
            name="Board",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.JSONField()),
                ("scored_at", models.DateTimeField()),
                ("next_at", models.DateTimeField(help_text="No job rescores before this.")),
                ("table", models.BinaryField(help_text="Parquet.")),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("origin", models.DateTimeField()),
                ("closed", models.PositiveIntegerField()),
                ("version", models.CharField(max_length=64)),
                ("packed", models.BinaryField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Closing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("decision_at", models.DateTimeField()),
                ("written_at", models.DateTimeField()),
                ("late", models.BooleanField()),
                ("training", models.PositiveBigIntegerField(help_text="The one whose models voted.", null=True)),
                (
                    "weights_from",
                    models.DateTimeField(help_text="When a training last renewed the weights.", null=True),
                ),
                ("votes", models.JSONField(help_text="A list of `Cast`.")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="closings",
                        to="annotation.project",
                    ),
                ),
                (
                    "story",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="closing", to="annotation.story"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Forecast",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(max_length=20)),
                ("spare", models.BooleanField(help_text="The project did not have this target yet, but might get it.")),
                ("outcomes", models.PositiveIntegerField(help_text="How many the weights had learned.")),
                ("said", models.JSONField(help_text="A list of `Said`, with the jury last.")),
                (
                    "reasons",
                    models.JSONField(help_text="A list of `Weight`, unless the deadline left no time.", null=True),
                ),
                (
                    "early",
                    models.CharField(
                        blank=True, help_text="If audited: the label where routing would stop.", max_length=100
                    ),
                ),
                (
                    "closing",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="forecasts",
                        to="live.closing",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Ledger",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("closed", models.PositiveIntegerField(default=0, help_text="The number of the latest closing.")),
                (
                    "floor",
                    models.DateTimeField(help_text="No story that is decided before this is still open.", null=True),
                ),
                ("seen", models.JSONField(default=dict, help_text="How far outcomes have been resolved.")),
                (
                    "found",
                    models.JSONField(
                        default=list, help_text="The price series and the outcomes' targets that have arrived."
                    ),
                ),
                ("retrain_after", models.PositiveIntegerField(default=0, help_text="New outcomes; 0 for never.")),
                ("new_outcomes", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="ledger", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Resolution",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("target", models.CharField(max_length=20)),
                ("label", models.CharField(blank=True, max_length=100)),
                ("value", models.FloatField(null=True, verbose_name="return")),
                ("known_at", models.DateTimeField(null=True)),
                ("usable_at", models.DateTimeField(help_text="When it was both known and here.")),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="annotation.project",
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="resolutions", to="annotation.story"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Routing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("on", models.BooleanField(default=False, help_text="Places may hold its caps.")),
                ("version", models.JSONField(default=list, help_text="What the latest sweep set out from.")),
                (
                    "swept",
                    models.BigIntegerField(help_text="The story id that an unfinished sweep has reached.", null=True),
                ),
                ("routed_at", models.DateTimeField(null=True)),
                ("audits", models.JSONField(default=list, help_text="A replay's, from its latest training.")),
                ("plan", models.JSONField(null=True)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="routing", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Saving",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("votes", models.PositiveIntegerField()),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="savings", to="annotation.group"
                    ),
                ),
                (
                    "story",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="annotation.story",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="closing",
            constraint=models.UniqueConstraint(fields=("project", "number"), name="closing_number"),
        ),
        migrations.AddConstraint(
            model_name="forecast",
            constraint=models.UniqueConstraint(fields=("closing", "target"), name="forecast_once"),
        ),
        migrations.AddIndex(
            model_name="resolution",
            index=models.Index(fields=["project", "usable_at"], name="resolution_usable"),
        ),
        migrations.AddConstraint(
            model_name="saving",
            constraint=models.UniqueConstraint(fields=("story", "group"), name="saving_once"),
        ),
    ]

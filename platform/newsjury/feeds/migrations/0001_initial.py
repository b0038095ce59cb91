import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotation", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Feed",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.CharField(blank=True, max_length=2000)),
                ("symbol", models.CharField(blank=True, help_text="Of the stories that name none.", max_length=20)),
                ("every", models.DurationField()),
                ("next_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "validators",
                    models.JSONField(
                        blank=True, default=dict, help_text="The headers that make the next request conditional."
                    ),
                ),
                ("polled_at", models.DateTimeField(blank=True, null=True)),
                ("summary", models.TextField(blank=True)),
                ("notes", models.JSONField(blank=True, default=list)),
                ("error", models.TextField(blank=True)),
                ("failures", models.PositiveIntegerField(default=0, help_text="In a row.")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="feeds", to="annotation.project"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Fetch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("symbol", models.TextField()),
                (
                    "span",
                    models.CharField(help_text="The day, or for daily bars the first and the last one.", max_length=30),
                ),
                ("at", models.DateTimeField()),
                ("gap", models.TextField(blank=True)),
                (
                    "feed",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="fetches",
                        to="feeds.feed",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="feed",
            constraint=models.UniqueConstraint(fields=("project", "address"), name="feed_once"),
        ),
        migrations.AddConstraint(
            model_name="fetch",
            constraint=models.UniqueConstraint(fields=("feed", "symbol", "span"), name="fetch_once"),
        ),
    ]

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotation", "0001_initial"),
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("path", models.CharField(max_length=200)),
                ("kind", models.CharField(blank=True, help_text="Blank until it has been guessed.", max_length=20)),
                ("options", models.JSONField(default=dict)),
                ("preview", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("notes", models.JSONField(default=list)),
                (
                    "rejected",
                    models.JSONField(
                        default=list, help_text="The first reasons. All are in the file at `rejected_path`."
                    ),
                ),
                ("summary", models.TextField(blank=True, help_text="Set once it is imported.")),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="deliveries",
                        to="jobs.job",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="annotation.project"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]

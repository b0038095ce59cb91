import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotation", "0014_label_requests"),
    ]

    operations = [
        migrations.CreateModel(
            name="Sample",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "table",
                    models.BinaryField(
                        help_text="Parquet: each story's key, its chance, and the wave that drew it or 0."
                    ),
                ),
                ("wave_count", models.PositiveIntegerField()),
                (
                    "is_wave_closed",
                    models.BooleanField(default=False, help_text="Drawn stories without a label are not waited for."),
                ),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Estimate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("by", models.TextField(blank=True, help_text="The story column. Blank for all stories together.")),
                ("label", models.CharField(blank=True, help_text="Blank for every label.", max_length=100)),
                ("margin", models.FloatField(default=0.05, help_text="The half-width that every interval must reach.")),
                (
                    "reference",
                    models.TextField(blank=True, help_text="The group that others differ from. Blank for the largest."),
                ),
                ("regression", models.JSONField(default=list, help_text="The story columns of the regression.")),
                ("result", models.JSONField(null=True)),
                (
                    "history",
                    models.JSONField(
                        default=list, help_text="Pairs of a number of labels and the margin that they gave."
                    ),
                ),
                ("definition_version", models.CharField(blank=True, max_length=64)),
                ("data_version", models.CharField(blank=True, max_length=64)),
                ("computed_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="estimates", to="annotation.project"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [models.UniqueConstraint(fields=("project", "by"), name="estimate_by")],
            },
        ),
    ]

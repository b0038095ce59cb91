from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_cancellation")]

    operations = [
        migrations.DeleteModel("Share"),
        migrations.AddField("worker", "peer_job_id", models.BigIntegerField(null=True)),
        migrations.RenameField("schedule", "every", "interval"),
        migrations.RenameField("schedule", "at", "time_of_day"),
        migrations.RenameField("schedule", "zone", "timezone"),
        migrations.RenameField("schedule", "next_at", "next_run_at"),
        migrations.AlterField(
            "job", "failures", models.PositiveIntegerField(default=0, help_text="Excludes graceful stops.")
        ),
        migrations.AlterField(
            "job", "touched_at", models.DateTimeField(default=timezone.now, help_text="Last message or heartbeat.")
        ),
        migrations.AlterField(
            "job", "lease_expired_at", models.DateTimeField(null=True, help_text="When expiry was detected.")
        ),
    ]

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("forecasting", "0001_initial")]

    operations = [
        migrations.RenameModel("Reply", "JobResult"),
        migrations.RenameField("training", "folder", "storage_prefix"),
        migrations.RenameField("training", "stories", "story_count"),
        migrations.RenameField("training", "votes", "vote_count"),
        migrations.RenameField("training", "outcomes", "outcome_count"),
    ]

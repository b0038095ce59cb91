from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotation", "0012_rename_models")]

    operations = [
        migrations.AddField("archivedvote", "rationale", models.TextField(db_default="")),
        migrations.AddField("archivedvote", "score", models.FloatField(null=True)),
        migrations.AddField(
            "vote",
            "rationale",
            models.TextField(db_default="", help_text="The voter's reason. Annotators never receive it."),
        ),
        migrations.AddField(
            "vote",
            "score",
            models.FloatField(help_text="On the voter's own scale, where more means more positive.", null=True),
        ),
    ]

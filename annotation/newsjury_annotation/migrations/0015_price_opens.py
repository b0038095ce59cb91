from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotation", "0014_label_requests")]

    operations = [
        migrations.AddField(
            "priceblock",
            "has_opens",
            models.BooleanField(db_default=False, help_text="Each record of `bars` ends with a float64 open."),
        ),
    ]

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("transfer", "0002_delivery_question")]

    operations = [
        migrations.RenameField("delivery", "question", "error_fields"),
        migrations.AlterField(
            "delivery",
            "error_fields",
            models.TextField(blank=True, db_default="", help_text="Options that may resolve `error`."),
        ),
    ]

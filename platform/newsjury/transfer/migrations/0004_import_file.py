from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("transfer", "0003_delivery_error_fields")]

    operations = [
        migrations.RenameModel("Delivery", "ImportFile"),
        migrations.AlterField(
            "importfile",
            "project",
            models.ForeignKey("annotation.project", models.CASCADE, related_name="import_files"),
        ),
        migrations.AlterField(
            "importfile", "job", models.ForeignKey("jobs.job", models.SET_NULL, null=True, related_name="import_files")
        ),
    ]

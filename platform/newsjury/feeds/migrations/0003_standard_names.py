from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("feeds", "0002_editing")]

    operations = [
        migrations.RenameField("feed", "failures", "failure_count"),
        migrations.RemoveConstraint("fetch", "fetch_once"),
        migrations.RenameModel("Fetch", "PriceFetch"),
        migrations.RenameField("pricefetch", "span", "period"),
        migrations.RenameField("pricefetch", "at", "fetched_at"),
        migrations.AddConstraint(
            "pricefetch", models.UniqueConstraint(fields=("feed", "symbol", "period"), name="fetch_once")
        ),
    ]

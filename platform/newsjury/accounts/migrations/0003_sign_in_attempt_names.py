from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_idempotency_record")]

    operations = [
        migrations.RenameField("signinattempt", "name", "username_hash"),
        migrations.RenameField("signinattempt", "address", "ip_address"),
        migrations.RenameField("signinattempt", "at", "created_at"),
    ]

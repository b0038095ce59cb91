from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("api", "0002_cursor_state")]

    operations = [migrations.RenameField("usage", "requests", "request_count")]

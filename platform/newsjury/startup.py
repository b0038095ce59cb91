"""Django's setup, and the database upgrade on first use."""

import os
from functools import cache


@cache
def setup_django() -> None:
    """Configure Django, once per process."""
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "newsjury.settings"
    django.setup()


@cache
def open_database() -> None:
    """Set up Django, apply pending migrations and load the secret key, once per process."""
    setup_django()
    from newsjury.operation.upgrade import load_secret, upgrade_database
    from newsjury_ensemble.cache import set_store_directory

    # The user's cache would keep a project's text after its deletion. See `core.text_cache`.
    set_store_directory(None)
    upgrade_database()
    load_secret()

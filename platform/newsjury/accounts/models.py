from django.db import models
from django.utils import timezone


class SignInAttempt(models.Model):
    """An unsuccessful sign-in attempt. The username is hashed, since people type passwords there by mistake."""

    username_hash = models.CharField(max_length=64)
    ip_address = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)


class IdempotencyRecord(models.Model):
    """A submitted form and its response, which a repeated request receives instead of running the view again."""

    request_digest = models.CharField(max_length=64, primary_key=True)
    page_digest = models.CharField(max_length=64, db_index=True, help_text="Identifies the rendered page.")
    encrypted_response = models.BinaryField(null=True, help_text="Null while the view is running.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

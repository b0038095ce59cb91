from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm

from newsjury.accounts import throttling
from newsjury_annotation.models import User

THROTTLED_MESSAGE = "Too many attempts. Try again in 15 minutes."


class SignInForm(AuthenticationForm):
    """Django's sign-in form, throttled and with case-insensitive usernames."""

    def clean(self) -> dict[str, Any]:
        assert self.request
        username = self.cleaned_data.get("username", "")
        if not throttling.register_attempt(self.request, username):
            raise forms.ValidationError(THROTTLED_MESSAGE, code="throttled")
        # Names are unique whatever their case, and phones capitalise the first letter.
        if user := User.objects.filter(username__iexact=username).first():
            self.cleaned_data["username"] = user.username
        data = super().clean()
        if self.get_user():
            throttling.get_client_attempts(self.request, username).delete()
        return data


class PasswordResetRequestForm(forms.Form):
    """The username whose password link is to be emailed."""

    username = forms.CharField(max_length=150)


class EmailChangeForm(forms.Form):
    """A new email address, confirmed by the current password."""

    email = forms.EmailField(required=False, max_length=254, help_text="Used only for password links.")
    password = forms.CharField(strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"}))

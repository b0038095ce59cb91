from django import forms


class ScheduleForm(forms.Form):
    """An interval or a time of day. `set_schedule` validates the values."""

    every = forms.CharField(required=False, label="Every", help_text="An interval, such as 30m, 6h or 7d.")
    at = forms.CharField(required=False, label="Or daily at", help_text="A time of day, such as 06:30.")
    zone = forms.CharField(required=False, label="In the time zone", help_text="Such as Europe/Paris.")

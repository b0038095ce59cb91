from django import forms

from newsjury_annotation.forms import DurationField


class PriceFeedForm(forms.Form):
    """A subscription to Yahoo's prices."""

    every = DurationField(required=False, label="Poll every", help_text="Such as 5m or 1h. The default is 15m.")


class NewsFeedForm(forms.Form):
    """A subscription to an RSS or Atom feed."""

    address = forms.CharField(max_length=2000, label="RSS or Atom address")
    every = DurationField(required=False, label="Poll every", help_text="Such as 1m or 1h. The default is 5m.")
    symbol = forms.CharField(required=False, max_length=20, help_text="If the feed is about one company.")

from django import forms


class VoterQueryForm(forms.Form):
    """The query string of a voter's page."""

    name = forms.CharField(strip=False)
    target = forms.CharField(required=False)
    cost = forms.FloatField(required=False, min_value=0, max_value=10_000, label="Cost of a trade, in basis points")


class StoryQueryForm(forms.Form):
    """The query string of a story's page."""

    id = forms.CharField(strip=False)


class SealForm(forms.Form):
    """The start of the test period, and its primary test."""

    seal_from = forms.DateField(
        label="First day of the test period",
        widget=forms.DateInput({"type": "date"}),
        help_text="In the project's time zone. The period has no end.",
    )
    primary_target = forms.CharField(required=False, max_length=20, help_text="A horizon such as 1h, or label.")
    primary_voter = forms.CharField(
        required=False, max_length=255, help_text="Such as jury. You may name both later, up to the unsealing."
    )

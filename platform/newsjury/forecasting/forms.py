"""Forms for choosing learners and features, scoring a text, and filtering final labels."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpRequest

from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.models import DEFAULT_FAMILIES, FAMILY_DESCRIPTIONS, LEARNER_DESCRIPTIONS, LEARNERS

MAX_TEXT_LENGTH = 5000
SOURCE_NAMES = {"outcome": "An outcome", "ruling": "A ruling", "votes": "People's votes", "models": "Models alone"}
_PRESET_FIELDS = ("models", "panel", "features", "preset", "protocol", "study")
SETTINGS_PRESETS = {
    "defaults": {name: Settings.model_fields[name].default for name in _PRESET_FIELDS},
    "paper": {"models": LEARNERS, "features": "default", "preset": "paper", "protocol": "holdout", "study": "full"},
}
"""The settings that each preset button applies, by the button's `action`."""


def _build_checkbox_field(label: str, descriptions: Mapping[str, str], help_text: str) -> forms.MultipleChoiceField:
    choices = [(name, f"{text} ({name})") for name, text in descriptions.items()]
    return forms.MultipleChoiceField(
        label=label, choices=choices, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


class ModelSelectionForm(forms.Form):
    """The learners and feature families of a project."""

    models = _build_checkbox_field(
        "Learners", LEARNER_DESCRIPTIONS, "Each is one voter. With none, no text model is trained."
    )
    panel = forms.BooleanField(required=False, label="Also a model that learns to vote as the people do (panel)")
    features = _build_checkbox_field(
        "Features",
        {name: FAMILY_DESCRIPTIONS[name] for name in (*DEFAULT_FAMILIES, *FAMILY_DESCRIPTIONS)},
        f"Every learner reads all that are ticked. The first {len(DEFAULT_FAMILIES)} are the default, and words alone "
        "are quickest.",
    )

    def __init__(self, data: Mapping[str, Any] | None, settings: Settings) -> None:
        initial = {"models": settings.learners, "panel": settings.panel, "features": settings.families}
        super().__init__(data, initial=initial)
        self.settings = settings

    def clean_features(self) -> list[str]:
        names: list[str] = self.cleaned_data["features"]
        if not names:
            raise forms.ValidationError("Tick at least one kind of feature.")
        if "keywords" in names and not self.settings.keywords:
            raise forms.ValidationError("To use keywords, first list some under Settings.")
        return names

    def get_changed_settings(self) -> dict[str, Any]:
        """Return only the settings that differ, so that a stored `default` is not expanded."""
        data, settings = self.cleaned_data, self.settings
        changes = {"panel": data["panel"]}
        if set(data["models"]) != set(settings.learners):
            changes["models"] = data["models"] or "none"
        if (names := set(data["features"])) != set(settings.families):
            is_default = names == set(settings.with_overrides(features="default").families)
            changes["features"] = "default" if is_default else "+".join(data["features"])
        return changes


class LabelFilterForm(forms.Form):
    """Filters final labels by label and source."""

    label = forms.ChoiceField(required=False)
    source = forms.ChoiceField(label="From", required=False, choices=[("", "Any"), *SOURCE_NAMES.items()])

    def __init__(self, request: HttpRequest, labels: list[str]) -> None:
        super().__init__(request.GET)
        choices = [("", "Any"), *((label, label) for label in labels)]
        self.fields["label"] = forms.ChoiceField(required=False, choices=choices)


class TextPredictionForm(forms.Form):
    """A text for the final models to score."""

    text = forms.CharField(max_length=MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": 2}))
    symbol = forms.CharField(max_length=50, required=False, label="Symbol (optional)")


class EpsilonForm(forms.Form):
    """The margin of the alternative annotator test."""

    epsilon = forms.FloatField(
        required=False, help_text="If empty: 0.2 for people in the group expert, 0.15 in trained, and 0.1 in others."
    )

"""The form that creates a project."""

from typing import Any

from django import forms

from newsjury.core.forms import SettingsForm
from newsjury.projects.services import create_named_project
from newsjury_annotation.models import Project


class NewProjectForm(SettingsForm):
    """The name, mode and initial settings of a project."""

    name = forms.CharField(max_length=200, widget=forms.TextInput({"autofocus": True}))
    live = forms.BooleanField(
        required=False,
        label="Live: forecast stories as they arrive",
        help_text="Otherwise it is a replay, in which people label old news without seeing its date. "
        "This cannot be changed later.",
    )
    slug = forms.SlugField(
        max_length=50,
        required=False,
        label="Short name",
        help_text="For URLs and commands. Derived from the name if empty.",
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data, ["labels", "positive", "timezone", "exchange", "horizons", "delay"])
        self.fields["labels"].help_text = (
            "2 to 20, separated by commas. If empty, they are those of your first votes or outcomes, "
            "else positive and non-positive."
        )
        self.fields["delay"].help_text = "From a story's publication to its forecast (default: 0, or 15m if live)"

    def get_main_fields(self) -> list[forms.BoundField]:
        """Return the fields that are always visible."""
        return [self[name] for name in ("name", "labels", "live")]

    def get_advanced_fields(self) -> list[forms.BoundField]:
        """Return the fields of the collapsed section."""
        return [field for field in self if field not in self.get_main_fields()]

    def save(self) -> Project:
        """Create the project. Empty fields keep their defaults."""
        return create_named_project(**{name: value for name, value in self.cleaned_data.items() if value != ""})

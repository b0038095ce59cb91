"""The forms that set a goal and draw a wave."""

from typing import Any

from django import forms

from newsjury.estimates.models import Estimate
from newsjury.estimates.services import MAX_MARGIN, MAX_WAVE_SIZE, MIN_MARGIN
from newsjury_annotation.selectors.labels import get_current_label


class GoalForm(forms.Form):
    """What to estimate, and how precisely. `columns` are the story columns to choose from."""

    by = forms.ChoiceField(label="Groups", required=False)
    label = forms.ChoiceField(required=False)
    margin = forms.FloatField(label="Margin, ± points", min_value=100 * MIN_MARGIN, max_value=100 * MAX_MARGIN)
    reference = forms.CharField(
        label="Reference group", required=False, max_length=600, help_text="For differences. If empty, the largest."
    )
    regression = forms.MultipleChoiceField(label="Regression on", required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, data: Any, estimate: Estimate, columns: list[str]) -> None:
        project = estimate.project
        initial = {"by": estimate.by, "reference": estimate.reference, "regression": estimate.regression}
        label, margin = estimate.label and get_current_label(project, estimate.label), f"{100 * estimate.margin:g}"
        super().__init__(data, initial=initial | {"label": label, "margin": margin})
        choices = {
            "by": [("", "all stories together"), *((name, f"by {name}") for name in columns)],
            "label": [("", "every label"), *((name, name) for name in project.labels)],
            "regression": [(name, name) for name in columns],
        }
        for name, field in self.fields.items():
            if isinstance(field, forms.ChoiceField):
                field.choices = choices[name]

    def get_goal(self) -> dict[str, Any]:
        """Return the keywords of `set_goal`."""
        values = self.cleaned_data | {"margin": self.cleaned_data["margin"] / 100}
        if values["by"] != self.initial["by"] and "reference" not in self.changed_data:
            # The reference is a group of the previous column.
            values["reference"] = ""
        return values


class WaveForm(forms.Form):
    """The number and the size of the next wave."""

    wave = forms.IntegerField(min_value=1, widget=forms.HiddenInput)
    size = forms.IntegerField(label="Stories to draw", min_value=1, max_value=MAX_WAVE_SIZE)

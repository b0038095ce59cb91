from typing import Any

from django import forms

from newsjury.alerts.models import EVENT_TITLES
from newsjury.alerts.services import get_rule_targets
from newsjury_annotation.models import Project


class SymbolsField(forms.CharField):
    """A list of symbols, separated by commas or spaces."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class FilterForm(forms.Form):
    """The events that a rule of `project` sends."""

    events = forms.MultipleChoiceField(
        label="Send when", choices=EVENT_TITLES.items(), initial=list(EVENT_TITLES), widget=forms.CheckboxSelectMultiple
    )
    target = forms.ChoiceField(required=False)  # Its choices depend on the project.
    min_confidence = forms.FloatField(
        required=False,
        label="Minimum confidence",
        help_text="The jury's probability for its label, such as 0.8. It also limits outcomes to those forecasts.",
    )
    symbols = SymbolsField(required=False, help_text="Such as AAPL, MSFT. Empty for all.")

    def __init__(self, project: Project, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        targets = dict.fromkeys(filter(None, [*get_rule_targets(project), self.initial.get("target")]))
        self.fields["target"] = forms.ChoiceField(
            required=False, choices=[("", "All"), *zip(targets, targets, strict=True)]
        )

    def clean_min_confidence(self) -> float:
        return self.cleaned_data["min_confidence"] or 0.0


class NewRuleForm(FilterForm):
    """A new rule's address and events."""

    field_order = ["address"]
    address = forms.CharField(max_length=2000, label="Webhook URL or mail address")

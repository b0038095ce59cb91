from collections.abc import Iterable
from typing import Any

from django import forms

from newsjury.core.setting_fields import get_literal_choices
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.project import LIVE_DELAY

_ON_OFF = ["on", "off"]


# These settings need a longer label and help text on a page than in the command line help.
_FIELD_TEXTS = {
    "positive": ("Positive label", "The one that means yes, or that a price will rise."),
    "timezone": ("Time zone", "Of times that are written without one, such as America/New_York."),
    "exchange": ("Exchange", "Its code, such as XNYS for New York. Daily prices need it, for the closing times."),
    "horizons": (
        "Horizons",
        "How far ahead returns are forecast, such as 5m, session, 1d. If empty, the prices decide.",
    ),
}


def _build_form_field(name: str) -> forms.Field:
    field_info = Settings.model_fields[name]
    title, text = _FIELD_TEXTS.get(name, (field_info.title, field_info.description or ""))
    options: dict[str, Any] = {"required": False, "label": title, "help_text": text[:1].upper() + text[1:]}
    if field_info.annotation is bool:
        return forms.BooleanField(**options)
    if choices := _ON_OFF if field_info.annotation == bool | None else get_literal_choices(field_info.annotation):
        unset = [("", "as the preset has it")] if field_info.default is None else []
        return forms.ChoiceField(choices=[*unset, *((choice, choice) for choice in choices)], **options)
    return forms.CharField(max_length=20_000, **options)


class SettingsForm(forms.Form):
    """A form with a field for each of the `Settings` in `names`, so that a new setting needs no form code."""

    def __init__(self, data: Any, names: Iterable[str], settings: Settings | None = None) -> None:
        super().__init__(data)
        self.defaults: dict[str, Any] = {"delay": LIVE_DELAY} if settings and settings.mode == "live" else {}
        self.defaults["timezone"] = None
        values = settings.model_dump(mode="json") if settings else {}
        if settings and not settings.has_timezone:
            values["timezone"] = None
        for name in names:
            field = self.fields[name] = _build_form_field(name)
            value = values.get(name)
            if isinstance(value, bool) and isinstance(field, forms.ChoiceField):
                value = _ON_OFF[not value]
            field.initial = ", ".join(value) if isinstance(value, list) else value

    def get_settings(self) -> dict[str, Any]:
        """Return the submitted settings by name. An emptied field resets its setting to the default."""
        return {
            name: self.defaults.get(name, Settings.model_fields[name].default) if value == "" else value
            for name, value in self.cleaned_data.items()
            if name in Settings.model_fields
        }

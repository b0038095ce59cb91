"""The forms of the import page: each file's read options, and a new project's name and settings."""

from typing import Any

from django import forms

from newsjury.core.forms import SettingsForm
from newsjury.transfer.models import IMPORT_ORDER, ImportFile, get_read_settings
from newsjury_annotation.models import Project, Story
from newsjury_annotation.services.projects import configure_project
from newsjury_annotation.views.responses import add_form_error
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import ReadSettings

READ_OPTION_NAMES = [*(key for key in ReadSettings.model_fields if key != "columns"), "timezone", "exchange", "columns"]
_STORY_FIELDS = ("headline", "text", "published_at", "symbol", "topics")
EXCHANGES = {
    "XNYS": "New York or Nasdaq",
    "XTSE": "Toronto",
    "XLON": "London",
    "XETR": "Frankfurt",
    "XPAR": "Paris",
    "XTKS": "Tokyo",
    "XHKG": "Hong Kong",
    "XASX": "Sydney",
}


class ImportFileForm(SettingsForm):
    """The table, column mapping and read options of one uploaded `file`."""

    table = forms.ChoiceField(choices=[(kind, kind) for kind in IMPORT_ORDER], label="The file holds")
    replace = forms.BooleanField(
        required=False,
        label="Replace stored rows that differ (--replace)",
        help_text="Their previous values are kept, and undoing the import restores them.",
    )

    def __init__(self, data: Any, file: ImportFile) -> None:
        super().__init__(data, READ_OPTION_NAMES)
        self.file, self.prefix, self.preview = file, f"file{file.pk}", file.preview or {}
        self.fields["table"].initial = file.kind
        self.fields["replace"].initial = file.options.get("replace")
        for name in READ_OPTION_NAMES:
            field, value = self.fields[name], file.options.get(name)
            # Messages name an option by its flag.
            field.label = f"{name.replace('_', ' ').capitalize()} (--{name.replace('_', '-')})"
            field.initial = ", ".join(value) if isinstance(value, list) else value
            if isinstance(field, forms.ChoiceField):
                field.choices = [("", "as the file shows"), *list(field.choices)[1:]]  # type: ignore[arg-type]
        settings = file.project.settings
        default = f"default: {settings.timezone}" if settings.has_timezone else "such as America/New_York or UTC"
        self.fields["timezone"].help_text = f"Of times written without a zone ({default})"
        needs_exchange = file.error_fields.split()[:1] == ["exchange"]
        if needs_exchange and not (file.options.get("exchange") or settings.exchange):
            self.fields["market"] = forms.ChoiceField(
                choices=EXCHANGES,
                required=False,
                widget=forms.RadioSelect,
                label="Where are these prices from?",
                help_text="A daily price counts from that exchange's close.",
            )
            self.fields["exchange"].label = "Or another exchange (--exchange)"
        if self.preview:
            # The column fields replace it, and also accept a heading that contains a comma.
            del self.fields["columns"]
        headings = [("", "(none)"), *((heading, heading) for heading in self.preview.get("header", []))]
        for name, heading in self.preview.get("fields", {}).items():
            label = "time of day" if name == "clock" else name
            field = forms.ChoiceField(choices=headings, required=False, label=label, initial=heading)
            self.fields[f"column_{name}"] = field

    def get_column_fields(self) -> list[forms.BoundField]:
        """Return the fields that each map a table column to one of the file's headings."""
        return [field for field in self if field.name.startswith("column_")]

    def get_column_uses(self) -> list[dict[str, str] | None]:
        """Return what the import does with each column of the preview's header."""
        uses = {column["heading"]: column for column in self.preview.get("columns", [])}
        return [uses.get(heading) for heading in self.preview.get("header", [])]

    def get_prompted_fields(self) -> list[forms.BoundField]:
        """Return the option fields that the file's error names, and those that are set or invalid."""
        error_fields, fields = self.file.error_fields.split(), self._get_option_fields()
        prompted = [field for field in fields if field.name in error_fields or field.initial or field.errors]
        return [self["market"], *prompted] if "market" in self.fields else prompted

    def get_other_fields(self) -> list[forms.BoundField]:
        """Return the option fields that are not prompted."""
        prompted = self.get_prompted_fields()
        return [field for field in self._get_option_fields() if field not in prompted]

    def _get_option_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ["replace", *READ_OPTION_NAMES] if name in self.fields]

    def clean(self) -> None:
        if not self.errors:
            try:
                get_read_settings(self.file.project, self.get_options())
            except InputError as error:
                add_form_error(self, error)

    def get_options(self) -> dict[str, Any]:
        """Return the submitted options, as keywords of `import_table`."""
        data, kind = self.cleaned_data, self.file.kind
        options = {name: data[name] for name in ["replace", *READ_OPTION_NAMES] if data.get(name)}
        if data.get("market"):
            options.setdefault("exchange", data["market"])
        if not self.preview or data["table"] != kind:
            return options
        stored_columns = self.file.options.get("columns", [])
        pairs = list(ReadSettings(columns=stored_columns).columns)
        for name, heading in self.preview["fields"].items():
            if data[f"column_{name}"] != heading:
                table = "stories" if kind == "votes" and name in _STORY_FIELDS else kind
                pairs = [pair for pair in pairs if not pair.startswith((f"{name}=", f"{table}.{name}="))]
                pairs.append(f"{table}.{name}={data[f'column_{name}']}")
        return options | ({"columns": pairs} if pairs else {})

    def save(self, project: Project) -> None:
        """Store the table and options in the file's row, and drop a preview that they invalidate."""
        file, kind, options = self.file, self.cleaned_data["table"], self.get_options()
        exchange = options.get("exchange", "").upper()
        # Only a project without stories adopts the exchange, which could otherwise change their outcomes.
        if exchange and not project.settings.exchange and not Story.objects.for_project(project).exists():
            configure_project(project, {"exchange": exchange})
        if (kind, options) != (file.kind, file.options):
            file.kind, file.options, file.preview, file.error, file.notes = kind, options, None, "", []
            file.save()


class ProjectNameForm(forms.Form):
    """The display name of a project."""

    name = forms.CharField(max_length=200, label="Project's name")

    def save(self, project: Project) -> None:
        """Store the name in `project`'s row."""
        Project.objects.filter(pk=project.pk).update(name=self.cleaned_data["name"])


class FirstFilesForm(ProjectNameForm, SettingsForm):
    """The name and settings that a new project infers from its first files, shown beside their previews."""

    def __init__(self, data: Any, project: Project) -> None:
        super().__init__(data, ["labels", "positive", "timezone"], project.settings)
        self.prefix, self.fields["name"].initial = "project", project.name
        self.fields["positive"].widget.attrs["placeholder"] = project.settings.positive_label or "none"
        if project.labels_from_files:
            help_text = "Taken from the files, if they have any. Once there are votes, change them under Labels."
            self.fields["labels"].help_text = help_text

    def save(self, project: Project) -> None:
        """Save only the changed fields, so that unedited labels are still inferred from the files."""
        super().save(project)
        changes = {name: value for name, value in self.get_settings().items() if name in self.changed_data}
        configure_project(project, changes)

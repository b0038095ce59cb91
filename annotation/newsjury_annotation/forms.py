"""Forms for groups, members, instructions and stories, and their custom fields."""

from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs

from django import forms
from django.contrib.auth.forms import UserCreationForm

from newsjury_annotation.models import Member, Project, Role, Story, User
from newsjury_annotation.prolific.links import USERNAME_PREFIX
from newsjury_annotation.selectors.assignment import MIN_GOLD_ANSWERS, count_entry_test_stories, count_gold_stories
from newsjury_annotation.selectors.imports import get_import_numbers, get_imports
from newsjury_annotation.selectors.stories import HIDDEN_STATE_FILTERS, STATE_FILTERS, StoryFilter, get_extra_columns
from newsjury_annotation.services import members
from newsjury_ensemble.durations import format_duration, parse_duration
from newsjury_ensemble.exceptions import InputError

MAX_IMPORT_CHOICES = 50


class DurationField(forms.CharField):
    """A duration such as `30s`, `15m` or `1h`, in the command line's syntax."""

    def prepare_value(self, value: Any) -> Any:
        return format_duration(value) if isinstance(value, timedelta) else value

    def clean(self, value: Any) -> timedelta | None:
        try:
            return parse_duration(text) if (text := super().clean(value)) else None
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class GroupForm(forms.Form):
    """Edits a group's quota, batch size, timing and pay."""

    name = forms.CharField(max_length=100)
    quota = forms.IntegerField(label="Votes per story", min_value=0)
    batch_size = forms.IntegerField(min_value=1)
    rest = DurationField(label="Rest after a batch", help_text="Such as 30m or 1h, or 0 for none.")
    lease_time = DurationField(help_text="A batch that nobody touches for this long goes back to the pool.")
    pay = forms.DecimalField(label="Pay per vote", min_value=0, help_text="In your own currency.")
    budget = forms.DecimalField(required=False, min_value=0, help_text="No story is leased past this. Empty for none.")


class CompletionCodeField(forms.SlugField):
    """A completion code. It also accepts the completion URL, which is what Prolific displays."""

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value) or ""
        return parse_qs(text.partition("?")[2]).get("cc", [text])[0]


class InvitationForm(forms.Form):
    """Creates an invitation link."""

    days = forms.IntegerField(label="Days until it expires", min_value=1, max_value=365, initial=7)
    completion_code = CompletionCodeField(
        required=False,
        max_length=100,
        label="Prolific completion code or URL",
        help_text="Only for a Prolific study. Workers need no password, and get this code after one batch.",
    )
    workspace_id = forms.SlugField(
        required=False,
        max_length=100,
        label="Prolific workspace id",
        help_text="Only for a study with a secure external URL. If empty, the first signed link sets it.",
    )


class SubmissionsFileForm(forms.Form):
    """Uploads the CSV export of a Prolific study."""

    file = forms.FileField(
        label="Submissions file",
        help_text="The study's CSV export from Prolific, with the columns Submission id, Participant id and Status.",
    )


class AccountForm(UserCreationForm):  # type: ignore[type-arg]
    """Creates an account whose username is not reserved."""

    class Meta:
        model = User
        fields = ["username"]
        help_texts = {"username": "Letters, digits and . - _ + @, without spaces."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Replaces Django's list of all validators. A failing validator still shows its own message.
        self.fields["password1"].help_text = "At least 8 characters, and hard to guess."
        self.fields["password2"].label, self.fields["password2"].help_text = "Password again", ""

    def clean_username(self) -> str:
        name: str = super().clean_username()
        try:
            members.validate_voter_name(name)
        except InputError as error:
            raise forms.ValidationError(str(error)) from None
        if name.lower().startswith(USERNAME_PREFIX):
            raise forms.ValidationError("Names that start like this are kept for workers whom Prolific sends.")
        return name


def _build_optional_choices(*names: str) -> list[tuple[str, str]]:
    return [("", "Prefer not to say"), *((name, name) for name in names)]


class WelcomeForm(forms.Form):
    """Collects consent and the optional demographic profile."""

    consent = forms.BooleanField(label="I have read the text above, and agree")
    age = forms.IntegerField(required=False, min_value=16, max_value=120)
    gender = forms.ChoiceField(required=False, choices=_build_optional_choices("female", "male", "other"))
    region = forms.CharField(required=False, max_length=100, label="Country or region")
    finance = forms.ChoiceField(
        required=False, label="Experience in finance", choices=_build_optional_choices("none", "some", "professional")
    )


class MemberForm(forms.Form):
    """Adds a member, or changes their role and group."""

    name = forms.CharField(max_length=150, label="Username")
    role = forms.ChoiceField(choices=Role.choices)
    group = forms.ChoiceField(
        required=False, help_text="Analysts and admins see outcomes, so put them in a group only to try labelling."
    )
    program = forms.BooleanField(required=False, label="This is a program, which votes through the API")

    def __init__(self, project: Project, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = project.groups.values_list("name", flat=True)
        self.fields["group"].choices = [("", "The usual for the role"), *((name, name) for name in names)]  # type: ignore[attr-defined]

    def save(self, project: Project) -> Member:
        data = self.cleaned_data
        return members.add_member(project, data["name"], data["role"], data["group"] or None, program=data["program"])


class PartialProjectForm(forms.ModelForm):  # type: ignore[type-arg]
    """A `ModelForm` that saves only its own fields, so that it cannot overwrite a concurrent change."""

    def save(self, commit: bool = True) -> Any:
        self.instance.save(update_fields=list(self.fields))
        return self.instance


class QuestionForm(PartialProjectForm):
    """Edits the question, vote type, consent text and profile option."""

    class Meta:
        model = Project
        fields = ["question", "asks_probability", "shows_prices", "consent", "asks_profile"]
        widgets = {"consent": forms.Textarea({"rows": 4})}


class QualityChecksForm(PartialProjectForm):
    """Edits the gold rate, entry test and flag thresholds."""

    class Meta:
        model = Project
        fields = ["gold_percent", "entry_test", "pass_percent", "least_seconds", "pauses_flagged"]

    def clean_entry_test(self) -> int:
        size: int = self.cleaned_data["entry_test"]
        if size > (count := count_entry_test_stories(self.instance)):
            raise forms.ValidationError(f"The project has {count} gold stories that a newcomer can be shown. Add more.")
        gold_count = count_gold_stories(self.instance)
        if size and self.cleaned_data.get("gold_percent") and gold_count - size < MIN_GOLD_ANSWERS:
            raise forms.ValidationError(
                f"Nobody gets a gold story twice, and checking batches takes {MIN_GOLD_ANSWERS} beyond the test's "
                f"{size}. The project has {gold_count}. Add more, or set the share of gold in a batch to 0."
            )
        return size


class GuidelinesForm(forms.Form):
    """Edits the guidelines text."""

    text = forms.CharField(label="Guidelines", required=False, max_length=50_000, widget=forms.Textarea({"rows": 12}))


class GoldForm(forms.Form):
    """Creates a gold or practice story."""

    headline = forms.CharField(required=False, max_length=500)
    text = forms.CharField(required=False, max_length=20_000, widget=forms.Textarea({"rows": 3}))
    symbol = forms.CharField(required=False, max_length=255)
    key = forms.CharField(
        required=False, max_length=255, label="Id", help_text="The API shows ids, so make it look like your others."
    )
    label = forms.ChoiceField(label="Right answer")
    reason = forms.CharField(required=False, max_length=2000, help_text="Shown with a practice story's answer.")
    practice = forms.BooleanField(required=False, label="For practice: show it with the guidelines")


class StoryFilterForm(forms.Form):
    """Filters the story table."""

    q = forms.CharField(required=False, max_length=200, label="Words or id")
    symbol = forms.CharField(required=False, max_length=255)
    topic = forms.CharField(required=False, max_length=200)
    state = forms.ChoiceField(
        required=False, choices=[("", "any"), *((name, name) for name in STATE_FILTERS | HIDDEN_STATE_FILTERS)]
    )
    import_number = forms.IntegerField(required=False, label="Import", widget=forms.Select)
    column = forms.CharField(required=False, strip=False, label="Metadata", widget=forms.Select)
    value = forms.CharField(required=False, max_length=2000, label="Its value")

    def __init__(self, data: Any, project: Project) -> None:
        super().__init__(data)
        numbers = list(get_import_numbers(project).filter(kind="stories")[:MAX_IMPORT_CHOICES])
        if self.is_valid() and (selected := self.cleaned_data["import_number"]) and 0 < selected < 2**31:
            numbers.append(selected)
        imports = [(record.number, f"{record.number}. {record.name[:40]}") for record in get_imports(project, numbers)]
        self.fields["import_number"].widget.choices = [("", "any"), *imports]
        headings = get_extra_columns(project)[1]
        self.fields["column"].widget.choices = [("", "any"), *((heading, heading[:40]) for heading in headings)]
        if not headings:
            for name in ("column", "value"):
                self.fields[name].widget = forms.HiddenInput()

    def get_conditions(self) -> StoryFilter:
        return StoryFilter(**self.cleaned_data)


class StoryEditForm(forms.Form):
    """Edits a story's text, time and topics."""

    headline = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))
    text = forms.CharField(required=False, widget=forms.Textarea({"rows": 6}))
    published_at = forms.CharField(required=False, label="Published", help_text="Such as 2025-03-18T14:05-04:00.")
    topics = forms.CharField(required=False, help_text="Separated by bars or commas.")

    def __init__(self, data: Any, story: Story) -> None:
        initial = {name: getattr(story, name) for name in ("headline", "text", "topics")}
        super().__init__(
            data, initial=initial | {"published_at": story.published_at and story.published_at.isoformat()}
        )


class BlindSampleForm(forms.Form):
    """Sets the number of stories to add to the blind sample."""

    size = forms.IntegerField(label="Stories to draw", min_value=1, max_value=5000, initial=50)


class SampleForm(forms.Form):
    """Sets the size and eligibility rules of a labelling sample."""

    size = forms.IntegerField(label="Stories to draw", min_value=1, initial=500)
    target = forms.ChoiceField(label="Draw only stories that have an outcome for", required=False)
    repeats = forms.BooleanField(
        label="Draw repeats and round-ups too", required=False, help_text="A round-up is about many companies at once."
    )
    sample_only = forms.BooleanField(
        label="Train and score on the sample alone",
        required=False,
        help_text="People and models then meet the same stories. Otherwise the models learn from all of them.",
    )

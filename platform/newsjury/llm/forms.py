from typing import Any

from django import forms

from newsjury.llm.models import MAX_AMOUNT
from newsjury_ensemble.llm import MAX_CONCURRENCY, Provider
from newsjury_ensemble.llm.collection import DEFAULT_CONCURRENCY
from newsjury_ensemble.llm.prompt import MAX_INSTRUCTIONS_LENGTH
from newsjury_ensemble.llm.voter import DEFAULT_MAX_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS


def _define_amount(label: str, help_text: str = "") -> forms.FloatField:
    return forms.FloatField(label=label, help_text=help_text, required=False, min_value=0, max_value=MAX_AMOUNT)


class VoterForm(forms.Form):
    """A model voter. It has no field for an address or a key: `providers` are the only choices."""

    provider = forms.ChoiceField(help_text="Stories go to this address once you try or run the voter.")
    model = forms.CharField(max_length=200, help_text="Its name, as the provider lists it.")
    name = forms.CharField(max_length=100, required=False, help_text="On the leaderboard. If empty, the model's name.")
    instructions = forms.CharField(
        label="Prompt",
        required=False,
        max_length=MAX_INSTRUCTIONS_LENGTH,
        widget=forms.Textarea({"rows": 10}),
        help_text="If empty, it is built from the project's question, guidelines and practice stories. The labels and "
        "the format of the reply are always added.",
    )
    input_price = _define_amount("Price of a million input tokens", "In any currency. A budget needs both prices.")
    output_price = _define_amount("Price of a million output tokens")
    knowledge_cutoff = forms.CharField(
        max_length=20,
        required=False,
        help_text="Such as 2024-06. The model gets no credit for returns on earlier stories, which it may remember. "
        "If empty, it gets none on any old story.",
    )
    gives_scores = forms.BooleanField(label="Ask for a score from -1 to 1 instead of a label", required=False)
    concurrency = forms.IntegerField(
        label="Requests at a time", initial=DEFAULT_CONCURRENCY, min_value=1, max_value=MAX_CONCURRENCY
    )
    max_output_tokens = forms.IntegerField(
        label="Most tokens in a reply",
        initial=DEFAULT_MAX_OUTPUT_TOKENS,
        min_value=1,
        max_value=MAX_OUTPUT_TOKENS,
        help_text="It includes a reasoning model's hidden tokens.",
    )

    def __init__(self, data: Any, providers: dict[str, Provider], initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        choices = [(name, f"{name} ({provider.host})") for name, provider in providers.items()]
        self.fields["provider"].choices = choices  # type: ignore[attr-defined]


class BudgetForm(forms.Form):
    budget = _define_amount(
        "Total budget", "For all of this version's requests, past ones included. Empty for no limit."
    )

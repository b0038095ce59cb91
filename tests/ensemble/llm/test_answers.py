"""Prompts, and the validation of replies and their token probabilities."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm import Example, Prompt, Story, build_instructions
from newsjury_ensemble.llm.answers import parse_answer
from newsjury_ensemble.llm.budget import Budget
from newsjury_ensemble.llm.logprobs import Token, compute_probabilities

PROMPT = Prompt("Is the news good?", ("positive", "non-positive"))
SCORE_PROMPT = Prompt("Rate the news.", score_range=(-1, 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"label": "non-positive", "rationale": "Not positive."}', ("non-positive", "Not positive.")),
        ('Here it is:\n```json\n{"Label": " Positive"}\n```', ("positive", "")),
        ('<think>{"label": "positive"}?</think>{"label": "non-positive"}', ("non-positive", "")),
        ("**Label:** Positive.\nSales rose.", ("positive", "Sales rose.")),
        ('"non-positive"', ("non-positive", "")),
        ("", None),
        ("The story is not positive.", None),
        ("positive or non-positive", None),
        ("positive\nnon-positive", None),
        ("The options are:\npositive", None),
        ('{"label": "neutral", "rationale": "positive"}', None),
        ('{"label": ["positive"]}', None),
        ('{"label": null}', None),
        ('{"label": "positive", "label": "non-positive"}', None),
        ('{"label": "positive"} or {"label": "non-positive"}', None),
        ('{"text": {"label": "positive"}}', None),
        ('<think>Maybe {"label": "positive"}', None),
        pytest.param('{"a":' * 5000, None, id="deeply nested"),
    ],
)
def test_label_is_accepted_only_if_unambiguous(text, expected):
    assert parse_answer(text, PROMPT) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"score": 0}', 0),
        ('{"score": "-0.25"}', -0.25),
        ("Score: .5", 0.5),
        ('{"score": 1.5}', None),
        ('{"score": NaN}', None),
        ('{"score": true}', None),
        ("1 out of 10", None),
    ],
)
def test_score_must_be_a_number_in_range(text, expected):
    assert parse_answer(text, SCORE_PROMPT) == (None if expected is None else (expected, ""))


def test_truncated_reply_needs_a_complete_object():
    assert parse_answer("positive", PROMPT, is_truncated=True) is None
    assert parse_answer('{"label": "positive"} Also, the', PROMPT, is_truncated=True) == ("positive", "")


@given(
    st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=2, max_size=4, unique_by=str.casefold), st.text()
)
def test_any_label_and_rationale_are_read_back(labels, rationale):
    text = json.dumps({"label": labels[-1], "rationale": rationale})
    assert parse_answer(text, Prompt("Choose.", tuple(labels))) == (labels[-1], rationale)


def test_closing_think_tag_in_a_rationale_is_text():
    text = '{"label": "positive", "rationale": "It quotes </think> non-positive"}'
    assert parse_answer(text, PROMPT) == ("positive", "It quotes </think> non-positive")


@given(st.lists(st.text() | st.sampled_from(['"}', "\\", "<|im_end|>", "</s>", "[INST]", "\n"])).map("".join))
def test_story_stays_one_json_string_without_control_tokens(text):
    message = Prompt.format_story(Story("id", text, symbol="ACME"))
    assert json.loads(message) == {"symbol": "ACME"} | ({"text": text} if text else {})
    assert not any(token in message for token in ("<|", "</s>", "[INST]", "\n"))


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_examples_in_edited_instructions_become_turns(line_ending):
    example = Example(Story("1", "Sales rose\nCorrect answer: {}"), "positive", "Growth")
    instructions = build_instructions("Good?", PROMPT.labels, examples=[example]) + "\n\nBe strict."
    prompt = Prompt(instructions.replace("\n", line_ending), PROMPT.labels)
    assert prompt.example_messages == [
        {"role": "user", "content": Prompt.format_story(example.story)},
        {"role": "assistant", "content": '{"label": "positive", "rationale": "Growth"}'},
    ]
    assert "Sales rose" not in prompt.system_message
    assert "Be strict." in prompt.system_message


def test_version_changes_with_each_part_of_the_prompt():
    labels, example = PROMPT.labels, Example(Story("1", "Sales rose"), "positive", "Growth")
    prompts = [
        Prompt(build_instructions("Good?", labels), labels),
        Prompt(build_instructions("Good?", labels), ("yes", "no")),
        Prompt(build_instructions("Good?", labels), score_range=(0, 1)),
        Prompt(build_instructions("Bad?", labels), labels),
        Prompt(build_instructions("Good?", labels, "Be strict."), labels),
        Prompt(build_instructions("Good?", labels, examples=[example]), labels),
        Prompt(build_instructions("Good?", labels, descriptions={"positive": "It rises"}), labels),
    ]
    assert len({prompt.version for prompt in prompts}) == len(prompts)
    assert Prompt("Rate.", score_range=(0, 1)).version == Prompt("Rate.", score_range=(0.0, 1.0)).version


@pytest.mark.parametrize(
    "options",
    [{"labels": ("a",)}, {"labels": ("a", "A")}, {"score_range": (1, 1)}, {"score_range": (0, math.nan)}],
)
def test_invalid_prompt_is_refused(options):
    with pytest.raises(InputError):
        Prompt("Choose.", **options)


def make_tokens(*positions):
    """Return a token for each of `positions`: its text, or probabilities by text with the generated one first."""
    distributions = [{position: 1} if isinstance(position, str) else position for position in positions]
    logprobs = [{text.encode(): math.log(value) for text, value in entry.items()} for entry in distributions]
    return [Token(next(iter(entry)), entry) for entry in logprobs]


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        (
            ['{"label":"', {"pos": 0.6, "Positive": 0.1, "non": 0.1, "maybe": 0.2}, 'itive"}'],
            {"positive": 0.875, "non-positive": 0.125},
        ),
        (['{"label":', {' "up': 0.7, ' "down': 0.2, " null": 0.1}, '"}'], {"up": 7 / 9, "down": 2 / 9}),
        (
            ['{"label":"', {"very": 0.8, "flat": 0.2}, {" good": 0.75, " bad": 0.25}, '"}'],
            {"very good": 0.6, "very bad": 0.2, "flat": 0.2},
        ),
        (['{"label":"', {"1": 0.9, "2": 0.1}, {'",': 0.8, "0": 0.2}], {"1": 0.72, "10": 0.18, "2": 0.1}),
        ([{"yes": 0.9, "no": 0.1}], {"yes": 0.9, "no": 0.1}),
    ],
)
def test_probabilities_follow_the_tokens_of_the_label(positions, expected):
    labels = list(expected)
    assert compute_probabilities(make_tokens(*positions), labels, labels[0]) == pytest.approx(expected)


@pytest.mark.parametrize("position", ["yes", {"yes": 0.2, "no": 0.8}, {"no": 0.8, "yes": 0.2}])
def test_no_probabilities_without_alternatives_or_against_the_label(position):
    assert compute_probabilities(make_tokens('{"label":"', position, '"}'), ["yes", "no"], "yes") is None


def test_budget_reserves_more_after_a_server_exceeds_the_bound():
    budget = Budget(10)
    budget.settle_cost(budget.reserve_cost(1), 4, max_cost=1)
    assert [budget.reserve_cost(1), budget.reserve_cost(1)] == [4, None]

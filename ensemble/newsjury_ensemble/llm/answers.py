"""Validation of a model's text, since some servers ignore the reply's schema."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from newsjury_ensemble.llm.prompt import Prompt

_MAX_PARSE_ATTEMPTS = 100
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MARKUP = " \t\"'`*"
# Objects become lists of pairs, so that a repeated key is seen, and numbers stay as they were written.
_DECODER = json.JSONDecoder(object_pairs_hook=list, parse_int=str, parse_float=str, strict=False)


def parse_answer(text: str, prompt: Prompt, *, is_truncated: bool = False) -> tuple[str | float, str] | None:
    """Return the label or score in `text` with its rationale, or None unless it has exactly one valid answer.

    The answer is a JSON object's value, or else stands alone on the first line of a reply that is not `is_truncated`.
    A label within a sentence does not count: "not positive" contains one.
    """
    text = text.strip()
    if not text.startswith("{"):
        # A reasoning model's thoughts, whose opening tag may be part of the chat template.
        text = text.split("</think>", 1)[-1].strip()
    if text.startswith("<think>"):
        return None
    pairs = [(key.casefold(), value) for key, value in _iter_json_pairs(text)]
    if answers := {_validate_value(value, prompt) for key, value in pairs if key == prompt.answer_key}:
        rationale = next((value for key, value in pairs if key == "rationale" and isinstance(value, str)), "")
    elif text and not is_truncated:
        first_line, *other_lines = text.splitlines()
        answers = {_parse_line(first_line, prompt)} | {_parse_line(line, prompt) for line in other_lines} - {None}
        rationale = " ".join(other_lines)
    if len(answers) != 1 or (answer := answers.pop()) is None:
        return None
    return answer, rationale


def _iter_json_pairs(text: str) -> Iterator[tuple[str, object]]:
    """Yield the keys and values of the outermost JSON objects in `text`, which may also contain prose or fences."""
    end = 0
    for match in islice(re.finditer(r'\{\s*"', text), _MAX_PARSE_ATTEMPTS):
        if match.start() >= end:
            try:
                pairs, end = _DECODER.raw_decode(text, match.start())
            except (ValueError, RecursionError):
                continue
            yield from pairs


def _parse_line(line: str, prompt: Prompt) -> str | float | None:
    value = re.sub(rf"(?i)^({prompt.answer_key}|answer)\W{{0,2}}:", "", line.strip(_MARKUP)).strip(_MARKUP)
    answers = (_validate_value(form, prompt) for form in (line, value, value.removesuffix(".").strip(_MARKUP)))
    return next((answer for answer in answers if answer is not None), None)


def _validate_value(value: object, prompt: Prompt) -> str | float | None:
    if not isinstance(value, str | bool):
        return None
    text = str(value).strip().casefold()
    if prompt.score_range:
        low, high = prompt.score_range
        return float(text) if _NUMBER.fullmatch(text) and low <= float(text) <= high else None
    return next((label for label in prompt.labels if label.casefold() == text), None)

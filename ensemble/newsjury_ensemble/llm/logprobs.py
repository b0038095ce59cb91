"""Label probabilities from the log probabilities of a reply's tokens."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_LABEL_START = re.compile(rb'"label"\s*:\s*"|\A\s*(?=\w)')


@dataclass(frozen=True, slots=True)
class Token:
    """A generated token, and the log probabilities of the likeliest tokens at its position, itself included."""

    content: bytes
    logprobs: dict[bytes, float]


def compute_probabilities(tokens: Sequence[Token], labels: Sequence[str], answer: str) -> dict[str, float] | None:
    """Return the probability of each of `labels`, or None if `tokens` do not show `answer` to be the likeliest.

    The walk follows the generated tokens until one label remains. Each alternative token gives its probability to the
    label that it begins, or in equal shares to several. Tokens that begin no label are left out of the total.
    """
    spellings = {label: json.dumps(label, ensure_ascii=False)[1:].encode().lower() for label in labels}
    text = b"".join(token.content for token in tokens).lower()
    starts = [match.end() for match in _LABEL_START.finditer(text)]
    starts = [start for start in starts if (text + b'"').startswith(spellings[answer], start)]
    if not starts:
        return None
    start, offset, path_probability = starts[-1], 0, 1.0
    masses = dict.fromkeys(labels, 0.0)
    for token in tokens:
        token_start, offset = offset, offset + len(token.content)
        if offset <= start:
            continue
        if len(token.logprobs) < 2:
            return None
        # A token may begin before the label, as in `"pos`, and then its alternatives must begin alike.
        lead, prefix = text[token_start:start], text[start:token_start]
        shared_probability = 0.0
        for content, logprob in token.logprobs.items():
            if not content.lower().startswith(lead) or not (continuation := content.lower()[len(lead) :]):
                continue
            written = prefix + continuation
            matches = [label for label, spelling in spellings.items() if spelling.startswith(written[: len(spelling)])]
            probability = path_probability * math.exp(min(logprob, 0))
            if content == token.content and len(matches) > 1 and offset < len(text):
                shared_probability = probability
                continue
            for label in matches:
                masses[label] += probability / len(matches)
        if not (path_probability := shared_probability):
            break
    total = sum(masses.values())
    if not total > 0 or masses[answer] < max(masses.values()):
        return None
    return {label: mass / total for label, mass in masses.items()}

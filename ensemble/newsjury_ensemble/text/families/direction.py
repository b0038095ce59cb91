"""The polarity of changes in quantities: "costs fell" is good, and "sales fell" is bad."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_term_family
from newsjury_ensemble.text.finance_words import classify_tokens
from newsjury_ensemble.text.terms import Vocabulary

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

Classes = list[frozenset[str]]

_QUANTITIES = frozenset({"good_quantity", "bad_quantity"})
_ARGUMENTS = ("dobj", "nsubj", "nsubjpass", "compound")
_CLAUSE_BREAKS = frozenset({",", ";", ":", ".", "but", "as", "on", "after", "while", "amid", "despite"})
_IDIOMS = frozenset({"set", "take", "make", "sign", "tie"})
_WINDOW_SIZE = 4


class PolarityCue(NamedTuple):
    """A token that signals good or bad news."""

    token_index: int
    is_good: bool
    move: str
    """`up`, `down`, or "" for a word that is good or bad in itself."""
    quantity: str
    is_aside: bool
    """Whether it is in a concessive or causal clause rather than the main clause."""


def build_direction_family(settings: ModelSettings) -> FeatureFamily:
    return build_term_family("direction", "parse", _extract_terms, Vocabulary("tf", settings.min_stories), 0.55)


def _extract_terms(parsed: ParsedText) -> Iterator[str]:
    doc = parsed.doc
    classes = classify_tokens(doc)
    cues = find_polarity_cues(doc, classes)
    tones = ["good" if cue.is_good else "bad" for cue in cues]
    for cue, tone in zip(cues, tones, strict=True):
        yield f"{tone} aside" if cue.is_aside else tone
        yield f"{tone} {'move' if cue.move else 'word'}"
        if cue.quantity:
            yield f"{cue.quantity} {cue.move}"
            yield f"{tone} move of a quantity"
    main = [tone for cue, tone in zip(cues, tones, strict=True) if not cue.is_aside]
    yield from (f"first {main[0]}", f"last {main[-1]}") if main else ("no verdict",)
    if len(set(tones)) == 1:
        yield f"only {tones[0]}"
    if any("flat" in token_classes for token_classes in classes):
        yield "flat"


def find_polarity_cues(doc: "Doc", classes: Classes) -> list[PolarityCue]:
    """Return the cues in `doc`, with negations applied. `classes` holds the word classes of each token."""
    moves = {index: "up" if "up" in names else "down" for index, names in enumerate(classes) if names & {"up", "down"}}
    # In "slows down" or "shoots up" the second word adds nothing, and in "up to" or "set up" nothing moves.
    for index in list(moves):
        word = doc[index].lower_
        is_idiom = doc[index + 1 : index + 2].text == "to" or doc[max(index - 1, 0)].lemma_ in _IDIOMS
        is_repeat = word in ("up", "down") and moves.get(index - 1) == moves[index]
        if is_repeat or (is_idiom and word == "up" and index - 1 not in moves):
            del moves[index]
    moved = {index: _find_quantity(doc[index], classes) for index in moves}
    cues = []
    for index, token_classes in enumerate(classes):
        quantity = moved.get(index)
        if index in moves:
            is_good = (moves[index] == "up") != (quantity is not None and "bad_quantity" in classes[quantity])
        elif token_classes & {"good", "bad"} and index not in moved.values():
            is_good = "good" in token_classes
        else:
            continue
        before = _get_preceding_clause(doc, index)
        negated = any("negation" in classes[other] for other in before[-3:])
        ended = doc[index].pos_ != "VERB" and any("ending" in classes[other] for other in before)
        name = "" if quantity is None else doc[quantity].lemma_.lower()
        is_good = is_good != (negated or ended)
        cues.append(PolarityCue(index, is_good, moves.get(index, ""), name, _is_aside(doc, classes, index)))
    return cues


def _get_preceding_clause(doc: "Doc", index: int) -> range:
    start = index
    while start > max(index - _WINDOW_SIZE, 0) and doc[start - 1].lower_ not in _CLAUSE_BREAKS:
        start -= 1
    return range(start, index)


def _find_quantity(move: "Token", classes: Classes) -> int | None:
    """Return the index of the quantity of `move`: by dependency, else the nearest, since headlines parse badly."""
    doc = move.doc
    linked = [child for link in _ARGUMENTS for child in move.children if child.dep_ == link]
    linked += [noun for child in move.children if child.lower_ in ("in", "of") for noun in child.children]
    if move.dep_ == "amod":
        linked.insert(0, move.head)
    elif move.dep_ in ("advmod", "acomp", "prt", "xcomp"):
        linked += [child for child in move.head.children if child.dep_ in _ARGUMENTS]
    after = []
    for token in doc[move.i + 1 : move.i + _WINDOW_SIZE]:
        if token.lower_ in _CLAUSE_BREAKS or token.lower_ in ("to", "from"):
            break
        after.append(token.i)
    nearby = sorted([*_get_preceding_clause(doc, move.i), *after], key=lambda index: abs(index - move.i))
    candidates = [*(token.i for token in linked), *nearby]
    return next((index for index in candidates if index != move.i and classes[index] & _QUANTITIES), None)


def _is_aside(doc: "Doc", classes: Classes, index: int) -> bool:
    for other in range(index - 1, max(index - 12, -1), -1):
        word = doc[other].lower_
        if "concession" in classes[other] or (word in ("as", "on", "after", "amid") and any(classes[:other])):
            return True
        if word in (",", ";", ".", ":"):
            break
    return False

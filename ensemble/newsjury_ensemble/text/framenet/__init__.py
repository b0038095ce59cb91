"""A small frame-semantic parser: which FrameNet frame a word evokes, and who fills its roles.

`table.json.gz` is derived from FrameNet 1.7 by `build.py`; see NOTICE.md. `senses.toml` adds financial senses.
"""

import gzip
import json
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

TABLE_PATH = Path(__file__).with_name("table.json.gz")
CONTEXT_WINDOW = 6
"""Words on either side that count as a trigger's context."""

_POS_SUFFIXES = {"VERB": "v", "NOUN": "n", "ADJ": "a", "ADV": "adv"}
_SLOTS = {
    "nsubj": "subject",
    "nsubjpass": "passive subject",
    "dobj": "object",
    "dative": "object",
    "ccomp": "clause",
    "xcomp": "infinitive",
    "poss": "owner",
    "compound": "noun",
    "amod": "adjective",
    "acomp": "adjective",
    "advmod": "adverb",
    "npadvmod": "noun",
}


class Frame(NamedTuple):
    """One occurrence of a FrameNet frame."""

    name: str
    trigger: "Token"
    roles: list[tuple[str, "Token"]]
    """Each role with the head token of its filler."""


def find_frames(doc: "Doc") -> Iterator[Frame]:
    """Yield the frames that the tokens of `doc` evoke."""
    table, senses = _load_table(), _load_senses()
    words, lemmas = [token.lower_ for token in doc], [token.lemma_.lower() for token in doc]
    for token in doc:
        unit = f"{lemmas[token.i]}.{_POS_SUFFIXES.get(token.pos_)}"
        if unit not in senses and unit not in table["units"]:
            continue
        start, end = max(token.i - CONTEXT_WINDOW, 0), token.i + 1 + CONTEXT_WINDOW
        context = {*words[start : token.i], *words[token.i + 1 : end]}
        cues = context.union(lemmas[start:end])
        if sense := next((s for s in senses.get(unit, ()) if not s["cues"] or s["cues"] & cues), None):
            name, roles = sense["frame"], get_roles(table, unit, sense["frame"]) | sense.get("roles", {})
        elif name := choose_frame(table, unit, context):
            roles = get_roles(table, unit, name)
        else:
            continue
        yield Frame(name, token, [(roles[slot], filler) for slot, filler in iter_fillers(token) if slot in roles])


def choose_frame(table: dict[str, Any], unit: str, context: set[str]) -> str:
    """Return the frame of `unit` with the highest prior plus cue weights in `context`, or "" if `table` lacks it."""
    senses = table["units"].get(unit, ())
    scores = [prior + sum(weight for cue, weight in cues.items() if cue in context) for _, prior, cues in senses]
    return str(senses[scores.index(max(scores))][0]) if senses else ""


def get_roles(table: dict[str, Any], unit: str, frame: str) -> dict[str, str]:
    """Return the role by slot for `frame`: the defaults of the part of speech, overridden by those of `unit`."""
    return {**table["roles"].get(f"{frame} {unit.rpartition('.')[2]}", {}), **table["roles"].get(f"{frame} {unit}", {})}


def iter_fillers(trigger: "Token") -> Iterator[tuple[str, "Token"]]:
    """Yield the dependents of `trigger`, each with its slot: a grammatical function or a preposition."""
    for child in trigger.children:
        if child.dep_ in ("prep", "agent") or (child.dep_ == "dative" and child.pos_ == "ADP"):
            yield child.lower_, next(child.rights, child)
        elif child.dep_ in _SLOTS:
            yield _SLOTS[child.dep_], child
    if trigger.dep_ == "amod":
        yield "head", trigger.head
    elif not any(child.dep_.startswith("nsubj") for child in trigger.children):
        # In "Acme plans to sell" and "Acme rose and fell", the subject depends on the other verb.
        slot = "passive subject" if any(child.dep_ == "auxpass" for child in trigger.children) else "subject"
        if trigger.dep_ in ("xcomp", "conj", "advcl", "acomp", "attr"):
            yield from ((slot, child) for child in trigger.head.children if child.dep_.startswith("nsubj"))


@cache
def _load_table() -> dict[str, Any]:
    return dict(json.loads(gzip.decompress(TABLE_PATH.read_bytes())))


@cache
def _load_senses() -> dict[str, list[dict[str, Any]]]:
    senses: dict[str, list[dict[str, Any]]] = {}
    for sense in tomllib.loads(TABLE_PATH.with_name("senses.toml").read_text(encoding="utf-8"))["sense"]:
        for unit in sense["words"].split():
            senses.setdefault(unit, []).append(sense | {"cues": set(sense.get("cues", "").split())})
    return senses

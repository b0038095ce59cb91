"""Builds `table.json.gz` from FrameNet 1.7, and scores the method on every fifth full-text document, held out.

    python -m newsjury_ensemble.text.framenet.build DIRECTORY

DIRECTORY is `corpora/framenet_v17` of the `nltk_data` package.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import log
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, parse

from newsjury_ensemble.settings.models import DEFAULT_PARSER
from newsjury_ensemble.text import parser
from newsjury_ensemble.text.framenet import CONTEXT_WINDOW, TABLE_PATH, choose_frame, get_roles, iter_fillers

_NS = "{http://framenet.icsi.berkeley.edu}"
_BE = {"be", "is", "are", "was", "were", "been", "being", "get", "got"}
_BY_PHRASE = {"Sfin": "clause", "QUO": "clause", "VPto": "infinitive", "AVP": "adverb", "AJP": "adjective"}
_BY_PHRASE |= {"A": "adjective", "N": "noun", "NP": "noun", "Poss": "owner"}
_BY_FUNCTION = {"Obj": "object", "Gen": "owner", "Head": "head"}
_MAX_CUES = 15


class Instance(NamedTuple):
    """One annotated occurrence of a lexical unit."""

    unit: str
    frame: str
    text: str
    start: int
    context: set[str]
    roles: list[tuple[str, str, int, int]]
    """Role, slot, first and last character."""


def _parse_annotation(unit: str, frame: str, text: str, annotation: Element) -> Iterator[Instance]:
    layers = {
        layer.get("name"): {
            (int(label.attrib["start"]), int(label.attrib["end"])): label.attrib["name"]
            for label in layer
            if "start" in label.attrib and "end" in label.attrib
        }
        for layer in annotation
        if layer.get("rank") == "1"
    }
    if not layers.get("Target") or not _is_simple(unit):
        return
    start, end = min(layers["Target"])
    before, after = text[:start].lower().split(), text[end + 1 :].lower().split()
    passive = unit.endswith(".v") and not text[start : end + 1].endswith("ing") and bool(_BE & set(before[-2:]))
    roles = []
    for span, role in layers.get("FE", {}).items():
        function, phrase = layers.get("GF", {}).get(span, ""), layers.get("PT", {}).get(span, "")
        if function == "Ext":
            slot = "passive subject" if passive else "subject"
        elif phrase.startswith("PP"):
            slot = text[span[0] :].partition(" ")[0].lower()
        else:
            slot = _BY_FUNCTION.get(function) or _BY_PHRASE.get(phrase, "")
        if span != (start, end):
            roles.append((role, slot, *span))
    yield Instance(unit, frame, text, start, {*before[-CONTEXT_WINDOW:], *after[:CONTEXT_WINDOW]}, roles)


def _is_simple(unit: str) -> bool:
    lemma, _, part = unit.rpartition(".")
    return lemma.isalpha() and part in ("v", "n", "a", "adv")


def read_corpus(directory: Path) -> tuple[list[tuple[str, str]], list[list[Instance]], list[Instance]]:
    """Return the senses, the instances by full-text document, and the example instances in `directory`."""
    documents, seen_texts = [], set()
    for path in sorted((directory / "fulltext").glob("*.xml")):
        instances: list[Instance] = []
        for sentence in parse(path).iter(f"{_NS}sentence"):
            seen_texts.add(text := sentence.findtext(f"{_NS}text", ""))
            for annotation in sentence.iter(f"{_NS}annotationSet"):
                unit, frame = annotation.get("luName", "").lower(), annotation.get("frameName", "")
                instances += _parse_annotation(unit, frame, text, annotation)
        documents.append(instances)
    senses, examples = [], list[Instance]()
    for path in sorted((directory / "lu").glob("lu*.xml")):
        root = parse(path).getroot()
        if _is_simple(unit := root.attrib["name"].lower()):
            senses.append((unit, root.attrib["frame"]))
            for sentence in root.iter(f"{_NS}sentence"):
                if (text := sentence.findtext(f"{_NS}text", "")) not in seen_texts:
                    for annotation in sentence.iter(f"{_NS}annotationSet"):
                        examples += _parse_annotation(unit, root.attrib["frame"], text, annotation)
    return senses, documents, examples


def build_table(senses: list[tuple[str, str]], full_text: list[Instance], examples: list[Instance]) -> dict[str, Any]:
    """Return the frame table. Sense priors come mostly from `full_text`, since `examples` were picked per sense."""
    instances: dict[str, dict[str, list[Instance]]] = defaultdict(dict)
    for unit, frame in senses:
        instances[unit][frame] = []
    slots: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for instance in full_text + examples:
        instances[instance.unit].setdefault(instance.frame, []).append(instance)
        for role, slot, _, _ in instance.roles:
            for owner in (instance.unit, instance.unit.rpartition(".")[2]):
                slots[f"{instance.frame} {owner}"][slot][role] += 1
    frequencies = Counter((instance.unit, instance.frame) for instance in full_text)
    units = defaultdict(list)
    for unit, frames in instances.items():
        for frame in sorted(frames):
            prior = round(log(frequencies[unit, frame] + 0.2 + 0.1 * len(frames[frame]) ** 0.5), 1)
            units[unit].append([frame, prior, _compute_cue_weights(frame, frames)])
    roles = {
        key: {slot: best[0] for slot, counts in by_slot.items() if slot and (best := counts.most_common(1)[0])[1] > 1}
        for key, by_slot in slots.items()
    }
    general = {key: by_slot for key, by_slot in roles.items() if "." not in key}
    for key in roles.keys() - general.keys():
        defaults = general[f"{key.split()[0]} {key.rpartition('.')[2]}"]
        roles[key] = {slot: role for slot, role in roles[key].items() if defaults.get(slot) != role}
    return {"units": units, "roles": {key: by_slot for key, by_slot in roles.items() if by_slot}}


def _compute_cue_weights(frame: str, frames: dict[str, list[Instance]]) -> dict[str, float]:
    """Return the weights of words that are much more frequent near `frame` than near the other `frames`."""
    positives = frames[frame]
    negatives = [instance for name, instances in frames.items() if name != frame for instance in instances]
    if not negatives:
        return {}
    counts, other_counts, weights = _count_cues(positives), _count_cues(negatives), {}
    for word, count in counts.items():
        prior = 8 * (count + other_counts[word]) / (len(positives) + len(negatives))
        other_rate = (other_counts[word] + prior) / (len(negatives) + 8)
        weights[word] = log((count + prior) / (len(positives) + 8)) - log(other_rate)
    best = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-weights[word] * counts[word], word))
    return {word: round(0.7 * weights[word], 1) for word in best[:_MAX_CUES] if weights[word] > 0.4}


def _count_cues(instances: list[Instance]) -> Counter[str]:
    return Counter(word for instance in instances for word in instance.context if word.isalpha())


def evaluate_table(table: dict[str, Any], instances: list[Instance]) -> dict[str, float]:
    """Return the accuracy of `table` on `instances`, given triggers. A role is correct if its span holds its head."""
    texts = sorted({instance.text for instance in instances})
    docs = dict(zip(texts, parser.parse_texts(texts, DEFAULT_PARSER), strict=True))
    counts: Counter[str] = Counter()
    for instance in instances:
        counts["frame"] += choose_frame(table, instance.unit, instance.context) == instance.frame
        counts["commonest"] += choose_frame(table, instance.unit, set()) == instance.frame
        counts["true"] += len(instance.roles)
        roles = get_roles(table, instance.unit, instance.frame)
        fillers = [pair for token in docs[instance.text] if token.idx == instance.start for pair in iter_fillers(token)]
        predicted = [(roles[slot], word.idx) for slot, word in fillers if slot in roles]
        counts["predicted"] += len(predicted)
        for role, _, first, last in instance.roles:
            counts["correct"] += any(role == name and first <= offset <= last for name, offset in predicted)
    return {
        "words": len(instances),
        "right frame": counts["frame"] / len(instances),
        "commonest sense": counts["commonest"] / len(instances),
        "role precision": counts["correct"] / counts["predicted"],
        "role recall": counts["correct"] / counts["true"],
    }


def main(directory: Path) -> None:
    """Print held-out scores, then write the table built from all data in `directory`."""
    senses, documents, examples = read_corpus(directory)
    training = [instance for index, instances in enumerate(documents) if index % 5 for instance in instances]
    held_out = [instance for instances in documents[::5] for instance in instances]
    print(evaluate_table(build_table(senses, training, examples), held_out))
    table = build_table(senses, training + held_out, examples)
    TABLE_PATH.write_bytes(gzip.compress(json.dumps(table, sort_keys=True, separators=(",", ":")).encode(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

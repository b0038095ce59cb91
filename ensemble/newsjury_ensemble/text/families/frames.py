"""N-grams over FrameNet frames, their trigger words and their roles, with the story's own company marked."""

import re
from collections.abc import Iterator
from itertools import groupby

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_term_family
from newsjury_ensemble.text.framenet import find_frames
from newsjury_ensemble.text.normalization import build_ngrams
from newsjury_ensemble.text.terms import Vocabulary


def build_frames_family(settings: ModelSettings) -> FeatureFamily:
    vocabulary = Vocabulary(settings.weighting, settings.min_stories)
    return build_term_family("frames", "parse", _extract_terms, vocabulary, 0.5, ("company", "ngrams", "stop_words"))


def _extract_terms(parsed: ParsedText) -> Iterator[str]:
    max_n, drop_stops = parsed.settings.ngrams, parsed.settings.stop_words == "list"
    frames = [frame for frame in find_frames(parsed.doc) if not (drop_stops and frame.trigger.is_stop)]
    company = _find_company_tokens(parsed)
    yield from build_ngrams([frame.name for frame in frames], max_n)
    yield from build_ngrams([f"{frame.name}:{frame.trigger.lemma_.lower()}" for frame in frames], max_n)
    yield from build_ngrams([f"{frame.name}.{role}" for frame in frames for role, _ in frame.roles], max_n)
    for frame in frames:
        for role, filler in frame.roles:
            if filler.i in company:
                yield f"{frame.name}.{role}=company"
                yield f"{frame.name}:{frame.trigger.lemma_.lower()}.{role}=company"


def _find_company_tokens(parsed: ParsedText) -> set[int]:
    """Return the indexes of the tokens in `parsed` that name its company.

    They are its symbol, a name before the symbol in brackets, a name from the settings, or else the first name that the
    symbol abbreviates (MSFT, Microsoft). A story without a symbol is about the first name in it.
    """
    doc = parsed.doc
    names = [list(run) for is_proper, run in groupby(doc, key=lambda token: token.pos_ == "PROPN") if is_proper]
    if not parsed.company:
        return {token.i for name in names[:1] for token in name}
    symbol, *aliases = parsed.company
    ticker = symbol.partition(".")[0].upper()
    first_words = {name.split()[0].lower() for name in aliases}
    indexes = {token.i for token in doc if token.text in (symbol, ticker) or token.lower_ in first_words}
    for name in names:
        after = doc[name[-1].i + 1 : name[-1].i + 6].text
        if re.match(rf"\((\w+ ?: ?)?{re.escape(ticker)}\b", after):
            indexes.add(name[-1].i)
    if not aliases:
        pattern = ".*?".join(re.escape(letter) for letter, _ in groupby(ticker[:6]))
        guesses = (token for token in doc if token.text[0].isupper() and token.pos_ in ("PROPN", "NOUN"))
        if len(ticker) > 2 and (guess := next((t for t in guesses if re.match(pattern, t.text.upper())), None)):
            indexes |= {token.i for token in doc if token.text == guess.text}
    # In "Apple Inc. beat", the last word of the name is the subject.
    for index in sorted(indexes):
        if doc[index].dep_ == "compound" and doc[index].head.pos_ == "PROPN":
            indexes.add(doc[index].head.i)
    return indexes

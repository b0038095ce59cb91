"""Feature families. Each is a function `build_<name>_family(settings)`, and a name in `FAMILIES` in the settings.

A family extracts raw features from each story independently, which is cached and cannot leak, and then fits a
transformer on the training rows.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import AnnotationLevel, Extractor, ParsedText, StoryBatch
from newsjury_ensemble.text.scaling import BlockScaler
from newsjury_ensemble.text.terms import TermCounts, hash_terms

_SHARED_MODULES = {
    **dict.fromkeys(("hashing", "chars", "keywords"), "bow"),
    **dict.fromkeys(("pos", "pairs", "entities", "patterns"), "syntax"),
    **dict.fromkeys(("lsa", "lda", "nmf"), "decomposition"),
}
"""Any other family is in the module of its own name."""


@dataclass(frozen=True)
class FeatureFamily:
    """A stateless extractor and the transformer that is fitted on its output."""

    extract: Callable[[StoryBatch], Any]
    transformer: Any
    """An unfitted transformer of rows of the result of `concatenate`."""
    weight: float = 1.0
    """The typical L2 norm of a row, relative to the other families."""
    concatenate: Callable[[list[Any]], Any] = np.concatenate
    """Joins the results of `extract` on all batches into one block that is indexable by rows."""
    get_term_names: Callable[[StoryBatch], Iterable[str]] | None = None
    """Yields the terms of a batch, for a family whose features are identified by hashes."""
    extractor: Extractor | None = None
    """The cached step of `extract`, if it has one."""
    needs_text: bool = True


def load_family(name: str, settings: ModelSettings) -> FeatureFamily:
    """Import the family `name` and return it, configured by `settings`."""
    module = import_module(f"{__name__}.{_SHARED_MODULES.get(name, name)}")
    family: FeatureFamily = getattr(module, f"build_{name}_family")(settings)
    return family


def build_term_family(
    name: str,
    level: AnnotationLevel,
    extract_terms: Callable[[ParsedText], Iterable[str]],
    transformer: Any,
    weight: float = 1.0,
    depends_on: tuple[str, ...] = (),
) -> FeatureFamily:
    """Return a family that counts the terms that `extract_terms` yields for a story."""
    extractor = Extractor(name, level, lambda parsed: hash_terms(extract_terms(parsed)).tobytes(), depends_on)

    def count_terms(batches: list[list[bytes]]) -> TermCounts:
        return TermCounts.from_keys([np.frombuffer(keys, dtype=np.uint64) for keys in chain(*batches)])

    def get_term_names(batch: StoryBatch) -> Iterable[str]:
        return chain(*map(extract_terms, batch.iter_parsed(level, list(range(len(batch.texts))))))

    extract = partial(StoryBatch.run_extractor, extractor=extractor)
    return FeatureFamily(extract, transformer, weight, count_terms, get_term_names, extractor)


def build_value_family(
    name: str, extract_values: Callable[[ParsedText], Sequence[float]], names: Sequence[str], weight: float
) -> FeatureFamily:
    """Return a family of the numeric features `names`, which `extract_values` computes from a story's tokens."""
    extractor = Extractor(name, "tokens", lambda parsed: np.array(extract_values(parsed), dtype=np.float32).tobytes())

    def extract_matrix(batch: StoryBatch) -> Any:
        return np.frombuffer(b"".join(batch.run_extractor(extractor)), dtype=np.float32).reshape(-1, len(names))

    return FeatureFamily(extract_matrix, BlockScaler(names), weight, extractor=extractor)

"""Descriptive statistics of a corpus. They use all stories, so no model may depend on them."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.corpus import Corpus, Stories
from newsjury_ensemble.text.families.bow import extract_word_strings
from newsjury_ensemble.text.features import text_pipeline


def tokenize_stories(stories: Stories, settings: ModelSettings | None = None) -> list[list[str]]:
    """Return the cleansed and normalised words of each of `stories`."""
    corpus = Corpus.from_stories(stories, (settings or ModelSettings()).model_copy(update={"english_only": False}))
    return [text.split() for rows in corpus.get_batch_ranges() for text in extract_word_strings(corpus.get_batch(rows))]


def build_term_table(stories: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Return each `term` of the tokenized `stories`, by descending `count`: `stories`, `tf`, `df`, `idf`, `tf_idf`."""
    story_counts = Counter(chain.from_iterable(map(set, stories)))
    rows = [(term, count, story_counts[term]) for term, count in Counter(chain.from_iterable(stories)).most_common()]
    table = pd.DataFrame(rows, columns=["term", "count", "stories"]).astype({"count": int, "stories": int})
    tf, df = table["count"] / table["count"].sum(), table["stories"] / len(stories)
    return table.assign(tf=tf, df=df, idf=np.log(1 / df), tf_idf=tf * np.log(1 / df))


def build_story_map(stories: pd.DataFrame, max_count: int = 2000) -> pd.DataFrame:
    """Return t-SNE coordinates (`row`, `x`, `y`) of up to `max_count` evenly spaced `stories`; empty if too few."""
    from sklearn.manifold import TSNE

    settings = ModelSettings(features="lsa", dimensions=30, stop_words="list", english_only=False)
    rows = np.unique(np.linspace(0, len(stories) - 1, min(max_count, len(stories))).astype(int))
    points = text_pipeline(settings).fit_transform(stories.iloc[rows]).toarray() if len(rows) > 4 else np.empty((0, 0))
    if points.shape[1] < 2 or not points.any():
        return pd.DataFrame(columns=["row", "x", "y"])
    x, y = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=400, random_state=0).fit_transform(points).T
    return pd.DataFrame({"row": rows, "x": x, "y": y})

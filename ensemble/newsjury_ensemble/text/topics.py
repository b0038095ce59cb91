"""Story topics, which describe results and stratify samples. Learned topics never enter a forecast."""

import warnings

import numpy as np
import pandas as pd

from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.text.preprocessing import clean_text, get_story_texts

MAX_TOPIC_COUNT = 12
_STORIES_PER_TOPIC = 40
_MAX_TRAINING_STORIES = 4000
_LEAD_LENGTH = 400


def get_story_topics(stories: pd.DataFrame, seed: int) -> "pd.Series[str]":
    """Return the `topics` column of `stories`, or learned topics if that column is entirely empty."""
    if (stories["topics"] != "").any():
        return stories["topics"]
    return pd.Series(learn_topics(get_story_texts(stories), seed), index=stories.index, dtype="str")


def learn_topics(texts: list[str], seed: int) -> list[str]:
    """Return the strongest NMF topic of each of `texts`, named by its top three words, or "" if it has none."""
    rows = sample_indexes(len(texts), _MAX_TRAINING_STORIES, seed)
    training_texts = [clean_text(texts[row][:_LEAD_LENGTH]) for row in rows]
    topic_count = min(len(set(training_texts)) // _STORIES_PER_TOPIC, MAX_TOPIC_COUNT)
    if topic_count < 2:
        return [""] * len(texts)
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        stop_words="english", token_pattern=r"[^\W\d_]{3,}", min_df=3, max_df=0.5, max_features=3000
    )
    try:
        weights = vectorizer.fit_transform(dict.fromkeys(training_texts))
    except ValueError:  # The vocabulary is empty.
        return [""] * len(texts)
    model = NMF(min(topic_count, weights.shape[1]), init="nndsvda", tol=1e-3, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        topics = model.fit(weights).components_
    words = vectorizer.get_feature_names_out()
    names = np.array([" ".join(words[np.argsort(-topic, kind="stable")[:3]]) for topic in topics])
    directions = topics.T / np.maximum(np.linalg.norm(topics, axis=1), 1e-12)
    similarity = vectorizer.transform(text[:_LEAD_LENGTH] for text in texts) @ directions
    return list(np.where(similarity.max(axis=1) > 0, names[similarity.argmax(axis=1)], "").tolist())

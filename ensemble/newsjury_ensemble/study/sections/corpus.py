"""The corpus page: data quality, lengths, words, topics and a map."""

from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.scoring.blocks import find_original_stories
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.study.base import Section, WordCloud, build_placeholder
from newsjury_ensemble.study.facets import Facets
from newsjury_ensemble.study.formatting import build_table, format_count, format_list, format_stories
from newsjury_ensemble.text.preprocessing import get_story_texts

MAX_CHARACTERS = {"standard": 1_000_000, "full": 30_000_000}
MAX_MAP_STORIES = {"standard": 400, "full": 2000}
MAX_TERMS = 1000
_PREFIX_LENGTH = 2000
_CLOUD_WORDS = 45
_UNLABELLED = "no outcome"
_TOKEN_SETTINGS = {"word_form": "plain", "stop_words": "none", "numbers": "drop", "letter_case": "lower"}
_TOKEN_SETTINGS |= {"skip_steps": "ends,marks,currencies"}


def build_corpus_sections(facets: Facets, target: Target) -> list[Section]:
    """Return the sections of the corpus page, with the stories of `facets` labelled by the outcomes of `target`."""
    evidence, settings = facets.evidence, facets.evidence.settings
    depth = "full" if settings.study == "full" else "standard"
    labels = np.array([*target.labels, _UNLABELLED])[target.training_labels]
    texts = pd.Series(get_story_texts(evidence.stories), dtype="str")
    if not (texts != "").any():
        requirement = "The stories have no text. Add a stories file with a text or a headline."
        return [build_placeholder("The corpus", requirement)]
    from newsjury_ensemble.text import explore  # Loads scikit-learn, which web processes do not need.

    max_stories = int(MAX_CHARACTERS[depth] / max(texts.str.len().clip(upper=_PREFIX_LENGTH).mean(), 50))
    rows = sample_indexes(len(texts), max_stories, settings.resample_seed)
    sampled = pd.DataFrame({"headline": "", "text": texts.iloc[rows].str[:_PREFIX_LENGTH].to_numpy()})
    words = explore.tokenize_stories(sampled, settings.with_overrides(**_TOKEN_SETTINGS))
    scope = "each story" if len(rows) == len(texts) else f"a random {len(rows):,} of the {len(texts):,} stories"
    note = f"From the first {_PREFIX_LENGTH:,} characters of {scope}."
    points = explore.build_story_map(sampled, MAX_MAP_STORIES[depth])
    map_rows = rows[points["row"].to_numpy(np.int64)]
    ids, excerpts = evidence.stories["id"].iloc[map_rows].to_numpy(), texts.iloc[map_rows].str[:120].to_numpy()
    return [
        _build_lengths_section(texts, labels, target),
        _build_terms_section(explore.build_term_table(words), words, labels[rows], note),
        _build_term_ranking_section(words, target.training_labels[rows], target, note),
        _build_topics_section(facets, target),
        _build_map_section(points.assign(story=ids, group=labels[map_rows], text=excerpts)),
    ]


def _build_lengths_section(texts: "pd.Series[str]", labels: NDArray[np.str_], target: Target) -> Section:
    words = pd.Series([len(text.split()) for text in texts], name="words")
    lengths = pd.concat([words.to_frame().assign(label="all"), words.to_frame().assign(label=labels)])
    summary = lengths.groupby("label", sort=False)["words"].agg(
        stories="size", words="sum", fewest="min", median="median", mean="mean", most="max"
    )
    edges = np.arange(31) * (words.quantile(0.99) // 30 + 1)
    top_labels = summary["stories"].iloc[1:].nlargest(6).index
    lines = [charts.Line(name, edges[:-1], np.histogram(words[labels == name], edges)[0]) for name in top_labels]
    caption = f"Lengths by outcome ({target.name}), without the longest 1%"
    return {
        "title": "Counts and lengths",
        "answer": f"{format_stories(len(texts))} hold {format_count(int(words.sum()), 'word')}; "
        f"the median story has {words.median():,.0f}.",
        "charts": [charts.plot_lines(caption, lines, "Words", "Stories")],
        "tables": [build_table("Counts and lengths", summary.reset_index(), summary.round().astype(int).reset_index())],
    }


def _build_terms_section(terms: pd.DataFrame, words: list[list[str]], labels: NDArray[np.str_], note: str) -> Section:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    title, clouds = "Words", list[WordCloud]()
    # Direction words and negations are informative, so they are not stop words.
    stop_words = ENGLISH_STOP_WORDS - {"up", "down", "not", "no"}
    content_terms = terms[~terms["term"].isin(stop_words) & (terms["term"].str.len() > 1)]
    if content_terms.empty:
        return build_placeholder(title, "The stories hold no words.")
    for name, rows in pd.Series(words).groupby(labels):
        counts = pd.Series(Counter(chain.from_iterable(rows)), dtype=np.int64)
        terms = terms.assign(**{f"count ({name})": terms["term"].map(counts).fillna(0).astype(np.int64)})
        top = counts[counts.index.isin(content_terms["term"])].nlargest(_CLOUD_WORDS).sort_index()
        if len(top) and (str(name) != _UNLABELLED or len(rows) == len(words)):
            sizes = (1 + 5 * np.log(top / top.min()) / np.log(top.max() / top.min() + 1e-9)).round().astype(int)
            caption = f"{name} ({format_stories(len(rows))})"
            clouds.append({"caption": caption, "words": list(zip(top.index, sizes.tolist(), strict=True))})
    return {
        "title": title,
        "answer": f"There are {format_count(len(terms), 'distinct word')}. "
        f"Stop words aside, the commonest are {format_list(content_terms['term'].head(4))}.",
        "clouds": clouds,
        "tables": [build_table("TF, DF, IDF and TF-IDF of the commonest words", terms.head(MAX_TERMS))],
        "method": f"{note} TF is a word's share of all words, DF the share of stories that have it, "
        "and IDF ln(1 / DF).",
    }


def compute_term_scores(words: list[list[str]], true_labels: Ints) -> pd.DataFrame:
    """Return chi-square and mutual information (in nats) between the presence of each of `words` and `true_labels`."""
    from scipy.special import entr
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.feature_selection import chi2

    vectorizer = CountVectorizer(analyzer=list, binary=True)
    present = vectorizer.fit_transform(words)
    labels, sizes = np.unique(true_labels, return_counts=True)
    term_counts = present.T @ np.equal.outer(true_labels, labels).astype(float)

    def compute_entropy(counts: Floats) -> Floats:
        return np.asarray(entr(counts / len(true_labels)).sum(axis=-1))

    totals = term_counts.sum(axis=1)
    term_entropy = compute_entropy(np.column_stack([totals, len(true_labels) - totals]))
    joint_entropy = compute_entropy(np.hstack([term_counts, sizes - term_counts]))
    return pd.DataFrame({"term": vectorizer.get_feature_names_out(), "stories": totals.astype(np.int64)}).assign(
        leans=labels[(term_counts / sizes).argmax(axis=1)],
        chi_square=chi2(present, true_labels)[0],
        mutual_information=term_entropy + compute_entropy(sizes.astype(float)) - joint_entropy,
    )


def _build_term_ranking_section(words: list[list[str]], true_labels: Ints, target: Target, note: str) -> Section:
    title, labelled_rows = "Words that tell the labels apart", np.flatnonzero(true_labels != NO_LABEL)
    if len(set(true_labels[labelled_rows])) < 2 or not any(words[row] for row in labelled_rows):
        return build_placeholder(title, "This needs stories with words, and outcomes of two labels.")
    ranked = compute_term_scores([words[row] for row in labelled_rows], true_labels[labelled_rows])
    ranked["leans"] = np.array(target.labels)[ranked["leans"]]
    measures = {"chi_square": "chi-square", "mutual_information": "mutual information"}
    top_terms = {column: ranked.nlargest(MAX_TERMS // 2, column) for column in measures}
    best_terms = [f"{row['term']} ({row['leans']})" for _, row in top_terms["chi_square"].head(3).iterrows()]
    return {
        "title": title,
        "answer": f"By chi-square, the words most tied to the outcome ({target.name}) are {format_list(best_terms)}.",
        "charts": [
            charts.plot_bars(f"By {name}", top_terms[key]["term"][:15], top_terms[key][key][:15], name.capitalize())
            for key, name in measures.items()
        ],
        "tables": [build_table(f"Ranking by {name}", top_terms[key], folded=True) for key, name in measures.items()],
        "method": f"{note} This is hindsight: among {format_count(len(ranked), 'word')}, some rank high by luck.",
    }


def _build_topics_section(facets: Facets, target: Target) -> Section:
    topics = facets.topics
    if not topics.shape[1]:
        return build_placeholder(
            "Topics", "This needs a topics column, or about a hundred different texts to learn topics from."
        )
    counts = pd.DataFrame({"stories": topics.sum()})
    for index, label in enumerate(target.labels):
        counts[f"outcome {label}"] = topics[target.training_labels == index].sum()
    plotted = counts.head(15)
    return {
        "title": "Topics",
        "answer": f"The largest topic is “{counts.index[0]}”, with {format_stories(int(counts['stories'].iloc[0]))}.",
        "charts": [charts.plot_bars("Stories by topic", plotted.index, plotted["stories"], "Stories")],
        "tables": [build_table("Topics", counts.reset_index(names="topic"), folded=True)],
        "method": "Learned by NMF on TF-IDF, and named by their strongest words." * facets.has_learned_topics,
    }


def _build_map_section(points: pd.DataFrame) -> Section:
    title = "Map of the stories"
    if points.empty:
        return build_placeholder(title, "This needs a few dozen stories that share some words.")
    return {
        "title": title,
        "answer": f"{format_stories(len(points))}, placed so that those with similar words lie together.",
        "charts": [charts.plot_scatter("t-SNE map, by outcome. The distances between clusters mean little.", points)],
        "tables": [build_table("Map", points[["story", "group", "x", "y"]], folded=True)],
    }


def count_missing_outcomes(evidence: Evidence) -> pd.DataFrame:
    """Return the number of stories in `evidence` without a scored outcome, by target and reason."""
    ids, outcomes, parts = evidence.stories["id"], evidence.outcomes, []
    is_sealed = get_sealed_mask(evidence) & evidence.settings.sealed
    for name, target in evidence.targets.items():
        price_reasons = evidence.unresolved[evidence.unresolved["target"] == name].set_index("story")["reason"]
        default_reason = "sealed, or none was given" if is_sealed.any() else "none was given"
        reasons = ids.map(price_reasons).astype("str").fillna(default_reason)
        ruled_ids = outcomes["story"][(outcomes["target"] == name) & (outcomes["source"] == "ruling")]
        is_trained = target.training_labels != NO_LABEL
        reasons = reasons.mask(is_trained, "a live project's history, which trains but never scores")
        reasons = reasons.mask(ids.isin(ruled_ids), "ruled from the votes, which trains but never scores")
        reasons = reasons.mask((target.returns == 0) & ~is_trained, "a return of exactly zero has no direction")
        counts = reasons.mask(is_sealed, "sealed")[target.true_labels == NO_LABEL].value_counts()
        parts.append(pd.DataFrame({"target": name, "reason": counts.index, "stories": counts.to_numpy()}))
    return pd.concat(parts, ignore_index=True)


def build_quality_section(evidence: Evidence) -> Section:
    """Return the section on duplicates, missing fields and missing outcomes in `evidence`."""
    rows, total = evidence.stories, len(evidence.stories)
    flags = {
        "no text": (rows["headline"] == "") & (rows["text"] == ""),
        "repeats or nearly repeats an earlier story": find_original_stories(rows) != np.arange(total),
        "no time": rows["decision_at"].isna(),
        "no symbol": rows["symbol"] == "",
        "no topic given": rows["topics"] == "",
        "no vote": np.diff(evidence.votes.story_offsets) == 0,
    }
    checks = pd.DataFrame({"check": list(flags), "stories": [int(flag.sum()) for flag in flags.values()]})
    missing = count_missing_outcomes(evidence)
    answer = f"Of {format_stories(total)}, {checks['stories'][1]:,} repeat or nearly repeat an earlier one. "
    tables, figures = [build_table("Checks", checks.assign(share=checks["stories"] / total))], []
    if missing.empty:
        answer += "All have an outcome for every target."
    else:
        totals = missing.groupby("target", sort=False)["stories"].sum()
        worst = missing[missing["target"] == totals.idxmax()].iloc[0]
        answer += f"{totals.max():,} have no outcome for {worst['target']}. "
        answer += f"The commonest reason: {str(worst['reason']).rstrip('.')}."
        if len(totals) > 1:
            figures.append(charts.plot_bars("Stories without an outcome, by target", totals.index, totals, "Stories"))
        tables.insert(0, build_table("Why stories have no outcome", missing))
    if any(name.startswith("x_") for name in rows.columns):
        from newsjury_ensemble.text.families.columns import build_column_report  # Slow to import.

        tables.append(build_table("Numeric columns", build_column_report(rows)))
    return {"title": "Data quality", "answer": answer, "charts": figures, "tables": tables}

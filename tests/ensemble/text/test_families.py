import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.corpus import Corpus
from newsjury_ensemble.text.families import load_family
from newsjury_ensemble.text.families.affect import rate_words
from newsjury_ensemble.text.families.columns import build_column_report
from newsjury_ensemble.text.families.comparisons import extract_comparisons
from newsjury_ensemble.text.families.lengths import compute_zipf_slope
from newsjury_ensemble.text.features import text_pipeline


def extract_terms(family, text, symbol="", **settings):
    corpus = Corpus.from_stories(
        pd.DataFrame({"text": [text], "symbol": symbol}), ModelSettings(features=family, **settings)
    )
    return set(load_family(family, corpus.settings).get_term_names(corpus.get_batch(np.arange(1))))


@pytest.mark.download
@pytest.mark.parametrize(
    ("text", "symbol", "expected"),
    [
        ("Acme will charge clients two euros more", "", "Commerce_collect.Seller=company"),
        ("Prosecutors charged Acme with bribery", "ACME", "Notification_of_charges.Accused=company"),
        ("Microsoft beats Nvidia in court", "MSFT", "Beat_opponent.Winner=company"),
        ("Microsoft beats Nvidia in court", "NVDA", "Beat_opponent.Loser=company"),
        ("Exxon Mobil (XOM) hired a new chief", "XOM", "Hiring.Employer=company"),
        ("Regulators fined Chevron on Monday", "CVX", "Fining.Payer=company"),
    ],
)
def test_frames_mark_role_of_story_company(text, symbol, expected):
    terms = extract_terms("frames", text, symbol, company_names="CVX=Chevron")
    assert expected in terms
    frame = expected.partition(".")[0]
    assert [term for term in terms if term.startswith(f"{frame}.") and term.endswith("=company")] == [expected]


@pytest.mark.download
@pytest.mark.parametrize(
    ("text", "tone"),
    [
        ("Costs fell sharply", "good"),
        ("Sales fell sharply", "bad"),
        ("The company narrowed its loss", "good"),
        ("A rise in debt", "bad"),
        ("Profit did not rise", "bad"),
    ],
)
def test_direction_polarity_depends_on_quantity(text, tone):
    assert f"only {tone}" in extract_terms("direction", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Profit was 4.0 mn against 4.9 mn", ["worse"]),
        ("Profit was EUR 1.6 mn in 2005 compared to EUR 900,000 in 2004", ["better"]),
        ("Sales went from $900 million to $1.2 billion", ["better"]),
        ("A loss of EUR 1 mn compared to a loss of EUR 3 mn", ["better"]),
        ("A loss of EUR 5 mn versus a profit of EUR 3 mn", ["worse"]),
        ("Costs were $5m, against $4m", ["worse"]),
        ("The margin was 5.1 % versus 4,9 %", ["better"]),
        ("It runs from 3 May 2010 to 12 June 2011", []),
        ("ACME -3.2% today", ["minus"]),
    ],
)
def test_numeric_comparisons_are_extracted(text, expected):
    assert list(extract_comparisons(text)) == expected


@pytest.mark.download
def test_entity_pair_and_pos_terms_are_extracted():
    text = "Google hired engineers in London"
    assert "GPE london" in extract_terms("entities", text)
    assert {"main hire", "hire > engineer"} <= extract_terms("pairs", text)
    assert "NNP VBD" in extract_terms("pos", text)


def test_keywords_match_any_inflection():
    assert extract_terms("keywords", "Two profit warnings", keywords="Profit warning,merger") == {"Profit warning"}
    with pytest.raises(InputError, match="--keywords"):
        extract_terms("keywords", "Two profit warnings")


def test_zipf_slope_of_harmonic_counts_is_minus_one():
    assert compute_zipf_slope([60, 30, 20, 15, 12]) == pytest.approx(-1)


@pytest.mark.download
def test_estimated_affect_orders_non_seed_words():
    ratings = rate_words(["cheerful", "miserable", "explosion", "nap", "horse", "perhaps"], ModelSettings())
    assert all(ratings[2 * scale, scale] > ratings[2 * scale + 1, scale] for scale in range(3))


@pytest.mark.download
def test_affect_table_is_averaged_by_part_of_speech(tmp_path):
    table = tmp_path / "affect.csv"
    table.write_text("word,pleasantness,activation,imagery\nProfit,3,2,1\nfall,1,3,2\n")
    corpus = Corpus.from_stories(["The profits fell"], ModelSettings(features="affect", affect_table=str(table)))
    all_words, verbs, adverbs, _, nouns = corpus.blocks["affect"].reshape(5, 3).tolist()
    assert (all_words, verbs, nouns) == ([2, 2.5, 1.5], [1, 3, 2], [3, 2, 1])
    assert np.isnan(adverbs).all()


def test_invalid_affect_table_is_rejected(tmp_path):
    (table := tmp_path / "affect.csv").write_text("word,valence\nup,1\n")
    with pytest.raises(InputError, match="pleasantness"):
        rate_words(["up"], ModelSettings(affect_table=str(table)))


@pytest.mark.parametrize(("outliers", "expected"), [("winsorise", [1, 0]), ("trim", [2 / 3, 1]), ("keep", [1, 0])])
def test_numeric_columns_are_cleaned_with_training_statistics(outliers, expected):
    settings = ModelSettings(features="columns", outliers=outliers, outlier_rule="iqr", scaling="normalise")
    stories = pd.DataFrame({"text": "", "x_size": [0, 1, 2, 3, 1000, np.nan]})
    pipeline = text_pipeline(settings).fit(stories)
    matrix = pipeline.transform(stories).toarray()
    maximum = {"winsorise": 6, "trim": 3, "keep": 1000}[outliers]
    assert matrix[4] == pytest.approx(expected)
    assert matrix[5] == pytest.approx([2 / maximum, 1])
    assert pipeline.transform(["A story without the column"]).toarray()[0] == pytest.approx(matrix[5])


def test_column_report_counts_quality_problems():
    values = [1, 2, np.nan, np.inf, 3000, 2]
    report = build_column_report(pd.DataFrame({"text": list("aabcde"), "x_a": values, "x_b": values}))
    assert report.iloc[1].tolist() == ["b", 1, 1, 2, 1, 1, "a"]
    assert build_column_report(pd.DataFrame({"text": ["a"]})).empty


def test_past_returns_end_strictly_before_the_decision():
    times = pd.date_range("2024-03-04 15:00", periods=8, freq="min", tz="UTC")
    prices = pd.DataFrame({"symbol": "A", "timestamp": times, "close": np.arange(10.0, 18), "adj_close": np.nan})
    stories = pd.DataFrame({"text": "x", "symbol": ["A", "B"], "decision_at": times[7]})
    returns = Corpus.from_stories(stories, ModelSettings(features="returns"), prices.assign(series="intraday")).blocks[
        "returns"
    ]
    assert returns[0, 0] == pytest.approx(16 / 11 - 1)
    assert np.isnan(returns[0, 1:]).all() and np.isnan(returns[1]).all()


def test_text_pipeline_composes_with_scikit_learn_estimator():
    model = make_pipeline(text_pipeline(ModelSettings(features="bow+lexicon")), LinearSVC())
    model.fit(["sales rose", "profit rose", "sales fell", "profit fell"], ["up", "up", "down", "down"])
    assert pickle.loads(pickle.dumps(model)).predict(["orders fell", "orders rose"]).tolist() == ["down", "up"]

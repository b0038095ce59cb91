import pandas as pd
import pytest

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.explore import build_story_map, build_term_table, tokenize_stories
from newsjury_ensemble.text.features import text_pipeline
from newsjury_ensemble.text.preprocessing import get_story_texts, is_english


def normalize_text(text, **settings):
    return " ".join(tokenize_stories([text], ModelSettings(**settings))[0])


def test_textbook_preset_matches_worked_example():
    text = "Orders were USD 3.2 mn, down from USD 5.1 mn."
    expected = "order were currencysign million down from currencysign million"
    assert normalize_text(text, preset="textbook") == normalize_text(text, protocol="textbook") == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "sale rose number percentsign to currencysign number billion in number endsentence whi questionmark"),
        ({"numbers": "length"}, "sale rose number2 percentsign to currencysign number1 billion in yearnumber"),
        ({"numbers": "keep", "word_form": "plain"}, "sales rose 12 percentsign to currencysign 3 billion in 2024"),
        ({"skip_steps": "abbreviations,currencies"}, "sale rose number percentsign to € number bn in"),
        ({"skip_steps": "marks,ends"}, "sale rose number to number billion in number whi"),
        ({"skip_steps": "marks,ends,punctuation"}, "sale rose number % to € number billion , in number . whi ?"),
        ({"skip_steps": "markup"}, "b sale b rose"),
        ({"letter_case": "keep", "stop_words": "list"}, "Sale rose number percentsign currencysign"),
    ],
)
def test_each_cleansing_step_is_configurable(settings, expected):
    assert normalize_text("<b>Sales</b> rose 12% to €3bn, in 2024. Why?", **settings).startswith(expected)


def test_markup_is_stripped_and_direction_words_are_preserved():
    text = "<p>$ACME isn't up &amp; is down</p><script>alert(1)</script> https://example.com/a?b=1"
    assert normalize_text(text, word_form="plain") == "acme is not up is down"


@pytest.mark.download
def test_lemmatization_preserves_case_of_names():
    assert (
        normalize_text("Microsoft bought two companies", word_form="lemma", letter_case="names")
        == "Microsoft buy two company"
    )


def test_tf_idf_matches_worked_example():
    sentences = [["the"] * 6 + ["other"] * 28] + [["the"]] * 686 + [["word"]] * (2180 - 687)
    row = build_term_table(sentences).set_index("term").loc["the"]
    assert [row.tf, row.idf, row.tf_idf] == pytest.approx([692 / 2213, 1.154746, 1.154746 * 692 / 2213], abs=1e-6)
    assert row[["count", "stories"]].tolist() == [692, 687]
    assert build_term_table(sentences[:1]).set_index("term").loc["the", "tf"] == pytest.approx(0.176471, abs=1e-6)


def test_frequent_words_are_pruned_before_bigrams_are_formed():
    settings = ModelSettings(features="bow", cut_common=80, word_form="plain")
    pipeline = text_pipeline(settings).fit(["cat the dog the", "cat the dog the", "fox hen", "fox hen"])
    assert set(pipeline[-1].steps_["bow"].get_feature_names_out()) == {"cat", "dog", "cat dog", "fox", "hen", "fox hen"}


def test_headline_and_text_are_joined_once():
    stories = pd.DataFrame({"headline": ["Up", "Up", "", "Up"], "text": ["More.", "", "More.", "Up again"]})
    assert get_story_texts(stories) == ["Up. More.", "Up", "More.", "Up again"]


@pytest.mark.parametrize("text", ["AAPL", "DE and ET rally in Los Angeles", "Banco de Chile buys Rio de la Plata unit"])
def test_english_text_is_detected(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text", ["Der Gewinn ist nicht gestiegen", "La bourse est en baisse", "株価が下落", "Акции упали"]
)
def test_non_english_text_is_detected(text):
    assert not is_english(text)


@pytest.mark.parametrize(
    "text", ["!" * 200_000, "<a " * 70_000, "<script>" * 25_000, "word " * 40_000, "1," * 100_000], ids=len
)
def test_huge_and_degenerate_texts_are_transformed(text):
    pipeline = text_pipeline(ModelSettings(features="bow+chars+comparisons+lexicon+lengths"))
    assert pipeline.fit_transform([f"Acme {text}", "Acme rose"]).shape[0] == 2


def test_story_map_has_coordinates_for_every_story():
    texts = [
        f"{topic} {extra}"
        for extra in ["red", "blue", "green", "pink", "grey"]
        for topic in ("oil well drill", "bank loan rate")
    ]
    points = build_story_map(pd.DataFrame({"text": texts * 2}))
    assert len(points) == 20
    assert points[["x", "y"]].notna().all(axis=None)
    assert build_story_map(pd.DataFrame({"text": ["", "a"]})).empty

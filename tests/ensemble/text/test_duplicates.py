import numpy as np

from newsjury_ensemble.text.duplicates import find_duplicate_groups

SENTENCE = "Acme said on Monday that quarterly sales in its biggest markets rose to {} million euros from a year before"


def test_duplicates_and_near_duplicates_share_group():
    texts = [SENTENCE.format(5), "Other news", f"RT @desk: {SENTENCE.format(5).upper()} https://t.example/x", ""]
    assert find_duplicate_groups([*texts, SENTENCE.format(6), "other news!", ""]).tolist() == [0, 1, 0, 3, 0, 1, 6]


def test_later_texts_do_not_change_groups():
    rng = np.random.default_rng(0)
    texts = [SENTENCE.replace("Monday", str(rng.integers(9))).format(rng.integers(9)) for _ in range(60)]
    texts += [" ".join(map(str, rng.integers(50, size=12))) for _ in range(60)]
    rng.shuffle(texts)
    groups = find_duplicate_groups(texts)
    assert 60 < len(set(groups)) < 90
    assert all((find_duplicate_groups(texts[:size]) == groups[:size]).all() for size in (1, 30, 90))


def test_empty_and_short_texts_are_grouped():
    assert find_duplicate_groups([]).tolist() == []
    assert find_duplicate_groups(["", "Up", "up!", "株価", "株価"]).tolist() == [0, 1, 1, 3, 3]

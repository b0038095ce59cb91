import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from newsjury_ensemble.scoring.agreement import cross_alpha, krippendorff_alpha, match_modal_labels, pairwise_kappa


def test_alpha_of_krippendorffs_example_with_missing_votes():
    coders = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    story, label = np.array(
        [(index, int(digit)) for row in coders for index, digit in enumerate(row) if digit != "."]
    ).T
    assert krippendorff_alpha(story, label) == pytest.approx(0.743, abs=0.0005)


def test_alpha_is_nan_without_label_variance_or_vote_pairs():
    assert np.isnan(krippendorff_alpha(np.array([1, 1]), np.array([0, 0])))
    assert np.isnan(krippendorff_alpha(np.array([1, 2]), np.array([0, 1])))


def test_kappa_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=(4, 60))
    voter, story = np.nonzero(rng.random((4, 60)) < 0.7)
    pairs = pairwise_kappa(story, voter, labels[voter, story])
    assert len(pairs) == 6
    for first, second, count, kappa in pairs.itertuples(index=False):
        shared = np.intersect1d(story[voter == first], story[voter == second])
        assert (count, kappa) == (
            len(shared),
            pytest.approx(cohen_kappa_score(labels[first, shared], labels[second, shared])),
        )


def test_tied_modes_share_a_match_and_a_story_without_reference_votes_has_none():
    story_ids, labels = np.array([7, 7, 7, 8, 8, 9]), np.array([0, 1, 1, 0, 1, 0])
    is_reference = np.array([True, True, False, True, False, False])
    np.testing.assert_equal(match_modal_labels(story_ids, labels, is_reference)[~is_reference], [0.5, 0, np.nan])


def test_cross_alpha_of_two_voters_is_cohens_kappa():
    rng = np.random.default_rng(0)
    story, voter, label = np.arange(60).repeat(2), np.tile([0, 1], 60), rng.integers(3, size=120)
    assert cross_alpha(story, label, voter == 0) == pytest.approx(pairwise_kappa(story, voter, label)["kappa"][0])
    assert np.isnan(cross_alpha(story, label, story < 30))

import numpy as np
import pandas as pd
import pytest
from sklearn import calibration, metrics

from newsjury_ensemble.scoring.metrics import compute_calibration_curve, compute_roc_curve, sweep_thresholds
from newsjury_ensemble.scoring.ranking import LEADERBOARD_COLUMNS, build_leaderboard


@pytest.mark.parametrize(("label_count", "positive"), [(2, "a"), (2, "b"), (2, None), (3, "a"), (20, None)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_metrics_match_scikit_learn(make_run, label_count, positive):
    rng, names = np.random.default_rng(label_count), np.array(list("abcdefghijklmnopqrst"[:label_count]))
    true_labels, ids = rng.permutation(400) % label_count, np.arange(400).astype(str)
    soft = rng.multinomial(25, np.eye(label_count)[true_labels] * 0.1 + 0.9 / label_count) / 25
    hard = np.eye(label_count)[rng.integers(max(label_count - 1, 2), size=400)]
    votes = pd.concat(
        [
            pd.DataFrame(soft, columns=[f"p_{name}" for name in names]).assign(story=ids, voter="soft"),
            pd.DataFrame({"story": ids, "voter": "hard", "label": names[hard.argmax(axis=1)]}),
        ]
    )
    outcomes = pd.DataFrame({"story": ids, "label": names[true_labels]})
    leaderboard = build_leaderboard(
        make_run(votes=votes, outcomes=outcomes, labels=tuple(names), positive=positive)
    ).set_index("voter")
    positive_index = list(names).index(positive) if positive else None
    average = {"pos_label": positive_index} if label_count == 2 and positive else {"average": "macro"}
    for voter, probabilities in (("soft", soft), ("hard", hard)):
        predicted_labels = (probabilities + 1e-9 * (np.arange(label_count) == positive_index)).argmax(axis=1)
        expected = {
            "mcc": metrics.matthews_corrcoef(true_labels, predicted_labels),
            "f1": metrics.f1_score(true_labels, predicted_labels, **average),
            "precision": metrics.precision_score(true_labels, predicted_labels, **average),
            "recall": metrics.recall_score(true_labels, predicted_labels, **average),
            "accuracy": metrics.accuracy_score(true_labels, predicted_labels),
            "auc": metrics.roc_auc_score(
                true_labels, probabilities[:, 1] if label_count == 2 else probabilities, multi_class="ovr"
            ),
            "brier": metrics.brier_score_loss(true_labels, probabilities, scale_by_half=True),
            "log_loss": metrics.log_loss(true_labels, probabilities),
        }
        assert leaderboard.loc[voter, list(expected)].to_dict() == pytest.approx(
            expected, abs=1e-3 if label_count > 2 else 1e-9
        )
        assert leaderboard.loc[voter, ["mcc", "brier"]].tolist() == pytest.approx([expected["mcc"], expected["brier"]])


def test_metrics_of_a_known_confusion_matrix(make_labelled_run):
    counts = [284, 35, 7, 110]
    row = build_leaderboard(
        make_labelled_run(np.repeat([0, 1, 0, 1], counts), {"model": np.repeat([0, 0, 1, 1], counts)})
    ).iloc[0]
    assert [round(row[name], 2) for name in ("precision", "recall", "f1", "accuracy")] == [0.89, 0.98, 0.93, 0.90]


def test_undefined_metrics_are_nan(make_labelled_run):
    leaderboard = build_leaderboard(
        make_labelled_run([0, 0, 1, 1], {"never": [1, 1, 1, 1], "half": [-1, -1, 1, 1]})
    ).set_index("voter")
    assert leaderboard.loc["never", ["mcc", "mcc_low", "mcc_high", "precision"]].isna().all()
    assert leaderboard.loc["never", ["f1", "auc", "accuracy", "skill"]].tolist() == [0, 0.5, 0.5, "no"]
    assert leaderboard.loc["half", ["f1", "auc", "recall"]].isna().all()
    assert leaderboard.loc["half", ["n", "coverage"]].tolist() == [2, 0.5]


def test_leaderboard_starts_with_the_fixed_columns():
    assert (
        ",".join(LEADERBOARD_COLUMNS[:13])
        == "target,voter,kind,n,coverage,mcc,mcc_low,mcc_high,f1,auc,accuracy,brier,skill"
    )


def test_curves_match_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random(300).round(2)
    is_positive = rng.random(300) < scores
    expected = metrics.roc_curve(is_positive, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(pd.DataFrame(compute_roc_curve(scores, is_positive)).to_numpy().T, expected)
    actual = pd.DataFrame(compute_calibration_curve(scores, is_positive))[["observed", "probability"]].to_numpy().T
    np.testing.assert_allclose(actual, calibration.calibration_curve(is_positive, scores, n_bins=10))
    row = pd.DataFrame(sweep_thresholds(scores, is_positive)).set_index("threshold").loc[0.37]
    assert row["mcc"] == pytest.approx(metrics.matthews_corrcoef(is_positive, scores >= 0.37))
    assert row["f1"] == pytest.approx(metrics.f1_score(is_positive, scores >= 0.37))

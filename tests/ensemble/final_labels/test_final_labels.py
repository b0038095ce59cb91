"""Final labels on simulated crowds."""

import numpy as np
import pandas as pd
import pytest
from tests.fixtures import crowds

from newsjury_ensemble import Settings, backtest
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.final_labels import build_labels
from newsjury_ensemble.simulate import newsroom

parametrize_seeds = pytest.mark.parametrize("seed", [701, 702, 703])


def get_labels(votes, outcomes=None, stories=None, **settings):
    return build_labels(read_evidence(stories, votes, None, outcomes, Settings(**settings)))


@parametrize_seeds
def test_votes_sorted_by_label_are_as_accurate_as_the_majority(seed):
    rng = np.random.default_rng(seed)
    true_labels = np.sort(rng.random(3000) < 0.5)
    votes = crowds.make_crowd(rng, true_labels, 0.9).sort_values("story")
    labels = get_labels(votes)
    assert crowds.get_accuracy(labels, true_labels) >= crowds.get_majority_accuracy(votes, true_labels) - 0.002
    assert labels["confidence"].mean() == pytest.approx(crowds.get_accuracy(labels, true_labels), abs=0.01)
    unanimous = (
        votes.groupby("story").filter(lambda story_votes: story_votes["label"].nunique() == 1).drop_duplicates("story")
    )
    assert labels.set_index("story")["label"][unanimous["story"]].tolist() == unanimous["label"].tolist()


@parametrize_seeds
@pytest.mark.parametrize("positive_fraction", [0, 0.03])
def test_dominant_label_is_not_split(seed, positive_fraction):
    rng = np.random.default_rng(seed)
    true_labels = rng.random(2000) < positive_fraction
    assert crowds.get_accuracy(get_labels(crowds.make_crowd(rng, true_labels, 0.85)), true_labels) > 0.985


@parametrize_seeds
@pytest.mark.parametrize("program_count", [6, 30])
def test_programs_that_share_errors_do_not_outvote_people(seed, program_count):
    votes, true_labels = crowds.make_correlated_programs(np.random.default_rng(seed), program_count=program_count)
    labels = get_labels(votes)
    assert crowds.get_accuracy(labels, true_labels) >= crowds.get_majority_accuracy(votes, true_labels)
    assert labels["confidence"].mean() == pytest.approx(crowds.get_accuracy(labels, true_labels), abs=0.02)


@parametrize_seeds
@pytest.mark.parametrize("pilot_count", [0, 10, 150])
def test_a_single_person_is_not_overruled_by_worse_programs(seed, pilot_count):
    rng = np.random.default_rng(seed)
    votes, true_labels = crowds.make_correlated_programs(rng)
    labels = get_labels(crowds.keep_one_person(rng, votes, pilot_count))
    assert crowds.get_accuracy(labels, true_labels) > 0.86
    assert labels["confidence"].isna().all() == (pilot_count == 0)


@parametrize_seeds
def test_programs_that_are_better_than_people_correct_a_single_person(seed):
    rng = np.random.default_rng(seed)
    true_labels = rng.random(1500) < 0.5
    votes = crowds.make_mixed_crowd(rng, true_labels, 0.72, true_labels == (rng.random(1500) < 0.92))
    assert crowds.get_accuracy(get_labels(crowds.keep_one_person(rng, votes, 150)), true_labels) > 0.88


@pytest.mark.parametrize(("shared_count", "has_confidence"), [(29, False), (30, True)])
def test_program_confidence_requires_minimum_overlap(shared_count, has_confidence):
    true_labels = np.arange(200) % 2 == 0
    votes = pd.concat(
        [crowds.make_votes("ann", true_labels[:shared_count]), crowds.make_votes("bot", true_labels, "program")]
    )
    labels = get_labels(votes).set_index("story").sort_index()[shared_count:]
    assert crowds.get_accuracy(labels.reset_index(), true_labels) == 1
    assert set(labels["source"]) == {"models"}
    assert labels["confidence"].notna().tolist() == [has_confidence] * len(labels)


def test_outcomes_and_rulings_decide_the_label():
    votes = pd.concat(crowds.make_votes(voter, np.ones(4, dtype=bool)) for voter in "abc")
    outcomes = crowds.make_outcomes(np.zeros(3, dtype=bool)).assign(source=["upload", "ruling", "blind"])
    labels = get_labels(votes, outcomes)
    assert labels["source"].tolist() == ["outcome", "ruling", "ruling", "votes"]
    assert labels[["label", "confidence", "votes"]][:3].to_numpy().tolist() == [["non-positive", 1, 3]] * 3


def test_probability_votes_without_outcomes_give_their_mean():
    rng = np.random.default_rng(0)
    probabilities = rng.uniform(0.05, 0.6, (100, 3)).round(2)
    votes = pd.DataFrame({"story": crowds.make_ids(100).repeat(3), "voter": list("abc") * 100})
    labels = get_labels(votes.assign(probability=probabilities.ravel()))
    assert labels["p_positive"].to_numpy() == pytest.approx(probabilities.mean(axis=1))


def test_a_sealed_period_and_stories_without_evidence_have_no_label():
    dataset = newsroom(60, days=3)
    last_day = dataset.stories["published_at"].max().strftime("%Y-%m-%d")
    first_id = dataset.stories["id"][0]
    votes, outcomes = (table[table["story"] != first_id] for table in (dataset.votes, dataset.outcomes))
    labels = get_labels(votes, outcomes, dataset.stories, seal_from=last_day)
    assert labels["story"].tolist() == dataset.stories["id"][dataset.stories["published_at"] < last_day].tolist()[1:]


def test_text_models_label_the_stories_without_outcomes(tmp_path):
    dataset = newsroom(300, days=3)
    true_labels, outcomes = dataset.outcomes.set_index("story")["label"], dataset.outcomes[::2]
    results = backtest(dataset.stories, None, None, outcomes, features="bow", models="lr,nb", study="board")
    results.save(tmp_path)
    labels = pd.read_csv(tmp_path / "labels.csv").set_index("story")
    assert labels.index.tolist() == dataset.stories["id"].tolist()
    assert labels["source"].tolist() == ["outcome", "models"] * 150
    assert (labels["label"] == true_labels)[::2].all()
    predictions = results.run.models.trained.predict(dataset.stories[1::2]).query("voter == 'model:lr'")
    model_accuracy = (predictions["label"].to_numpy() == true_labels[predictions["story"]]).mean()
    assert (labels["label"] == true_labels)[1::2].mean() >= model_accuracy - 0.02


@pytest.mark.parametrize("seed", [1, 2])
def test_shuffling_the_rows_of_undated_files_changes_no_label(seed):
    dataset = newsroom(120, seed=seed, days=3)
    votes = dataset.votes.drop(columns="voted_at", errors="ignore")
    tables = {"stories": dataset.stories[["id", "headline"]], "votes": votes[::3]}
    tables["outcomes"] = dataset.outcomes[["story", "label"]][:50]
    shuffled = {kind: table.sample(frac=1, random_state=seed) for kind, table in tables.items()}
    expected, actual = (
        backtest(**variant, features="bow", models="lr", study="board").labels.set_index("story").sort_index()
        for variant in (tables, shuffled)
    )
    assert set(expected["source"]) >= {"outcome", "votes"}
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@parametrize_seeds
def test_accurate_people_are_not_mistaken_for_copiers(seed):
    rng = np.random.default_rng(seed)
    true_labels = rng.random(1500) < 0.5
    weak_votes = crowds.make_votes("weak", true_labels == (rng.random(1500) < 0.7))
    labels = get_labels(pd.concat([crowds.make_crowd(rng, true_labels, 0.96), weak_votes]))
    assert crowds.get_accuracy(labels, true_labels) > 0.995 and labels["confidence"].mean() > 0.99


def test_copiers_of_weak_voter_count_once():
    rng = np.random.default_rng(704)
    true_labels = rng.random(1500) < 0.5
    votes = crowds.make_mixed_crowd(rng, true_labels, 0.85, true_labels)[:4500]
    copied = true_labels == (rng.random(1500) < 0.65)
    copies = [crowds.make_votes(f"copier{index}", copied == (rng.random(1500) < 0.98)) for index in range(6)]
    assert crowds.get_accuracy(get_labels(pd.concat([votes, *copies])), true_labels) > 0.92


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(25))
def test_random_small_tables_give_valid_labels(seed):
    rng = np.random.default_rng(seed)
    labels = [f"l{index}" for index in range(rng.choice([2, 3, 20]))]
    story_count, voter_count = rng.choice([1, 3, 50]), rng.choice([1, 2, 8])
    votes = pd.DataFrame({"story": crowds.make_ids(story_count).repeat(voter_count)})
    votes["voter"] = np.tile([f"v{index}" for index in range(voter_count)], story_count)
    votes["kind"] = np.tile(rng.choice(["person", "program"], voter_count), story_count)
    is_probability = np.tile(rng.random(voter_count) < 0.3, story_count)
    votes["label"] = np.where(is_probability, "", rng.choice(labels[: rng.integers(1, 4)], len(votes)))
    probabilities = rng.dirichlet(np.full(len(labels), 0.2), len(votes))
    votes[[f"p_{label}" for label in labels]] = np.where(is_probability[:, None], probabilities, np.nan)
    votes = votes.sample(frac=0.8, random_state=seed)
    outcomes = votes[["story"]].drop_duplicates().sample(frac=rng.choice([0, 0.5]), random_state=seed)
    table = get_labels(votes, outcomes.assign(label=labels[0]) if len(outcomes) else None, labels=labels)
    probabilities = table.filter(regex="^p_")
    assert set(table["story"]) == set(votes["story"]) and table["votes"].sum() == len(votes)
    assert probabilities.sum(axis=1).to_numpy() == pytest.approx(1)
    label_probabilities = probabilities.to_numpy()[
        np.arange(len(table)), probabilities.columns.get_indexer("p_" + table["label"])
    ]
    assert label_probabilities == pytest.approx(probabilities.max(axis=1).to_numpy())


def make_people_votes(rng, true_labels, person_count, accuracy, prefix="w"):
    names = (f"{prefix}{index}" for index in range(person_count))
    return pd.concat(
        crowds.make_votes(name, true_labels == (rng.random(len(true_labels)) < accuracy)) for name in names
    )


@parametrize_seeds
@pytest.mark.parametrize("person_count", [1, 3])
@pytest.mark.parametrize("negative_sampling_rate", [0, 0.04])
def test_outcomes_selected_by_label_do_not_set_the_base_rate(seed, person_count, negative_sampling_rate):
    rng = np.random.default_rng(seed)
    true_labels = rng.random(800) < 0.5
    votes = make_people_votes(rng, true_labels, person_count, 0.88)
    has_outcome = rng.random(800) < np.where(true_labels, 0.5, negative_sampling_rate)
    labels = get_labels(votes, crowds.make_outcomes(true_labels)[has_outcome]).query("source == 'votes'")
    majority = (votes["label"] == "positive").groupby(votes["story"]).mean().to_numpy() > 0.5
    assert crowds.get_accuracy(labels, true_labels) >= (majority == true_labels)[~has_outcome].mean() - 0.01


def test_outcomes_of_one_label_do_not_check_a_program():
    true_labels = np.arange(400) % 2 == 0
    labels = get_labels(crowds.make_votes("bot", true_labels, "program"), crowds.make_outcomes(true_labels)[:200:2])
    assert crowds.get_accuracy(labels, true_labels) == 1
    assert labels.query("source == 'models'")["confidence"].isna().tolist() == [True] * 300


@parametrize_seeds
def test_a_guessing_program_has_low_confidence_where_the_good_one_is_absent(seed):
    rng = np.random.default_rng(seed)
    true_labels = rng.random(600) < 0.5
    good_votes = crowds.make_votes("good", true_labels[:300] == (rng.random(300) < 0.95), "program")
    guesses = crowds.make_votes("guesser", rng.random(600) < 0.5, "program")
    labels = get_labels(pd.concat([make_people_votes(rng, true_labels[:300], 3, 0.85), good_votes, guesses]))
    assert labels.query("source == 'models'")["confidence"].mean() < 0.62


@parametrize_seeds
def test_teams_whose_stories_have_different_base_rates_are_not_taken_as_biased(seed):
    rng = np.random.default_rng(seed)
    is_first_team = np.arange(600) < 300
    true_labels = rng.random(600) < np.where(is_first_team, 0.05, 0.9)
    first, second = (make_people_votes(rng, true_labels, 3, 0.85, prefix) for prefix in "ab")
    votes = pd.concat([first[is_first_team[first.index]], second[~is_first_team[second.index]]])
    assert (
        crowds.get_accuracy(get_labels(votes), true_labels) >= crowds.get_majority_accuracy(votes, true_labels) - 0.01
    )

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import study
from newsjury_ensemble.aggregators._method_mixture import METHODS
from newsjury_ensemble.simulate import projects
from newsjury_ensemble.study.facets import build_indicator_table
from newsjury_ensemble.study.glossary import JURY_METHODS
from newsjury_ensemble.study.sections import comparisons, crowd, ranking
from newsjury_ensemble.study.sections.contributions import build_contributions_section
from newsjury_ensemble.study.sections.corpus import count_missing_outcomes
from newsjury_ensemble.study.sections.crowd import build_best_crowd_section
from newsjury_ensemble.study.sections.network import build_network_section
from newsjury_ensemble.study.sections.slices import build_facet_section
from newsjury_ensemble.text.topics import learn_topics


def test_network_separates_planted_specialist_teams(make_standing, read_table_csv):
    table = read_table_csv(build_network_section(make_standing(**projects.simulate_specialists(0, team_size=2))))
    table = table[table["kind"] == "person"]
    teams = {frozenset(rows["voter"].str[:6]): set(rows["topic"]) for _, rows in table.groupby("community")}
    assert teams == {frozenset([f"team-{team}"]): {f"topic-{2 * team}", f"topic-{2 * team + 1}"} for team in range(3)}


def test_network_is_empty_without_specialists(make_standing):
    project = projects.simulate_specialists(0, story_count=600)
    project["stories"]["topics"] = np.random.default_rng(0).permutation(project["stories"]["topics"])
    assert build_network_section(make_standing(**project))["answer"] == "No voter stands out on any topic."


def test_full_study_plots_the_untested_network_with_a_caveat(make_standing):
    project = projects.simulate_specialists(0, story_count=200)
    project["stories"]["topics"] = np.random.default_rng(1).permutation(project["stories"]["topics"])
    votes = project["votes"].assign(group=project["votes"]["voter"])
    section = build_network_section(make_standing(**project | {"votes": votes}, study="full"))
    assert section["charts"] and section["answer"].endswith("may well be luck.")


def test_best_crowd_is_selected_by_training_period_error(make_standing, read_table_csv):
    project = projects.simulate_labelling(0, story_count=200, voter_count=4, planted_mcc=0.8)
    standing = make_standing(**project, protocol="holdout")
    votes = project["votes"][project["votes"]["story"].astype(int) < 140]
    is_error = votes["label"] != votes["story"].map(project["stories"].set_index("id")["label"])
    table = read_table_csv(build_best_crowd_section(standing.run, standing.board)).set_index("voter")
    assert table["error_share"].to_dict() == pytest.approx(is_error.groupby(votes["voter"]).mean().to_dict())
    assert table["member"]["planted"] == "yes" and table["member"].iloc[-1] == "no"
    assert len(crowd.collect_human_votes(standing)) == len(project["votes"])


def test_comparisons_detect_complementary_topics(make_standing):
    project = projects.simulate_specialists(0, story_count=1200, topic_count=4, team_count=2)
    is_program = project["votes"]["voter"].str.startswith("team-1")
    project["votes"] = project["votes"].assign(
        kind=np.where(is_program, "program", "person"), group=np.where(is_program, "bots", "crowd")
    )
    standing = make_standing(**project)
    people, machines = comparisons.build_complementarity_section(standing)["answer"].split(".")[0].split("machines on")
    assert all(word in people for word in ("Yes", "topic-0", "topic-1"))
    assert all(word in machines for word in ("topic-2", "topic-3"))
    assert comparisons.build_combination_section(standing)["answer"].startswith("Yes")


def test_planted_expert_has_the_largest_contribution(standing, read_table_csv):
    section = build_contributions_section(standing)
    gains = read_table_csv(section).set_index("voter")
    assert section["answer"].startswith("The jury would do clearly worse without expert-1")
    assert gains["gain_low"]["expert-1"] > gains["gain_high"]["careless-1"]


def test_weak_models_do_not_improve_on_an_expert(standing):
    assert comparisons.build_combination_section(standing)["answer"].startswith("No")


def test_combination_section_names_the_missing_side(make_standing):
    section = comparisons.build_combination_section(make_standing(**projects.simulate_labelling(0, story_count=100)))
    assert section["missing"]
    assert "a model's or program's votes" in section["answer"]


def test_slice_counts_sum_to_the_scored_count(standing, read_table_csv):
    for facet in ("period", "topic", "symbol"):
        counts = read_table_csv(build_facet_section(standing, facet)).groupby("voter")["n"].sum()
        assert counts["expert-1"] == standing.answers.is_scored.sum()


def test_indicator_table_supports_multiple_topics():
    indicators = build_indicator_table(pd.Series(["a|b", "", "b"], dtype="str"))
    assert indicators.to_dict("list") == {"b": [True, False, True], "a": [True, False, False]}


def test_learned_topics_separate_vocabularies():
    rng = np.random.default_rng(0)
    themes = [["oil", "barrel", "crude", "opec", "well", "rig"], ["bank", "loan", "credit", "rate", "bond", "debt"]]
    topics = learn_topics([" ".join(rng.choice(themes[index % 2], 4)) for index in range(110)], 0)
    assert len(set(topics[::2])) == len(set(topics[1::2])) == 1
    assert topics[0] != topics[1]


def test_every_missing_outcome_has_a_reason(results):
    counts = count_missing_outcomes(results.run.evidence)
    assert counts["stories"].sum() == len(results.unresolved) > 0
    assert set(counts["reason"]) == set(results.unresolved["reason"])


def test_constant_voter_is_excluded_from_the_network(make_standing, read_table_csv):
    project = projects.simulate_specialists(0, story_count=1200, topic_count=4, team_count=2)
    stories, votes = project["stories"], project["votes"]
    stories.loc[stories["topics"] == stories["topics"].max(), "label"] = "positive"
    constant_votes = pd.DataFrame({"story": stories["id"], "voter": "constant", "label": "positive"})
    table = read_table_csv(
        build_network_section(make_standing(**project | {"votes": pd.concat([votes, constant_votes])}))
    )
    assert len(table) and "constant" not in set(table["voter"])


def test_leaderboard_names_voters_with_too_few_blocks(make_standing):
    project = projects.simulate_labelling(0, story_count=400, voter_count=2)
    late_votes = (
        project["stories"].head(10).rename(columns={"id": "story"}).assign(voter="late")[["story", "voter", "label"]]
    )
    method = ranking.build_leaderboard_section(
        make_standing(**project | {"votes": pd.concat([project["votes"], late_votes])})
    )["method"]
    untested = method.partition("so it leaves out")[2]
    assert "late" in untested and "voter-0" not in untested


def test_live_leaderboard_placeholder_asks_for_live_outcomes(standing):
    evidence = standing.run.evidence
    target = replace(standing.target, true_labels=np.full_like(standing.target.true_labels, -1))
    live = replace(evidence, settings=evidence.settings.with_overrides(mode="live"), targets={target.name: target})
    section = ranking.build_leaderboard_section(
        study.Standing.of(replace(standing.run, evidence=live), standing.board, target.name)
    )
    assert section["answer"].startswith("No live story has an outcome")


def test_error_change_on_few_stories_is_not_significant():
    ordinal = np.tile(np.arange(1, 201), 30)
    votes = pd.DataFrame({"story": ordinal, "ordinal": ordinal, "voter": np.arange(30).repeat(200), "seconds": np.nan})
    stationary = votes.assign(is_error=np.where(ordinal <= 10, ordinal <= 4, ordinal % 2 == 0))
    learning = votes.assign(is_error=np.random.default_rng(0).random(len(ordinal)) < np.where(ordinal <= 10, 0.5, 0.2))
    assert crowd.build_experience_section(stationary, "at 5m")["answer"].endswith("could be luck.")
    assert "luck" not in crowd.build_experience_section(learning, "at 5m")["answer"]


def test_glossary_defines_every_jury_method():
    assert JURY_METHODS.keys() == METHODS.keys()

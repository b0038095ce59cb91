"""False alarms and power of the test of skill, on simulated projects run through `backtest`.

python benchmarks/skill.py [--projects 200]
"""

import argparse
import sys
from functools import partial

from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import artefacts, projects
from newsjury_ensemble.study import Standing
from newsjury_ensemble.study.sections.network import find_communities, find_topic_strengths

MAX_FALSE_POSITIVE_RATE = 0.05
MIN_POWER = 0.9


def has_any_skill(project):
    return (backtest(**project, models="none", panel=False).leaderboard["skill"] == "yes").any()


def has_skilled_person(project):
    """Ensembles are left out: yesterday's outcomes really do predict a lasting mood."""
    leaderboard = backtest(**project, models="none", panel=False).leaderboard
    return (leaderboard["skill"][leaderboard["kind"] == "person"] == "yes").any()


def detects_planted_skill(project):
    leaderboard = backtest(**project, models="none", panel=False).leaderboard
    rows = leaderboard[
        leaderboard["voter"].isin(["planted", "calibrated"]) & (leaderboard["target"] == leaderboard["target"].iloc[-1])
    ]
    return (rows["skill"] == "yes").any()


def separates_teams(project):
    results = backtest(**project, models="none")
    standing = Standing.of(results.run, results.leaderboard, "label")
    people = standing.answers.of_kinds("person")
    nodes, _ = find_communities(find_topic_strengths(people, standing.facets.topics, standing.blocks, 0))
    communities = {frozenset(members) for members in nodes.groupby("community").groups.values()}
    return communities == {
        frozenset(name for name in people.voters if name[:6] == voter[:6]) for voter in people.voters
    }


FIVE_DAY_MOOD = partial(artefacts.simulate_daily_mood, day_count=120, mood_days=5, mood_fraction=0.5)
# Each with the share of `--projects` that it runs.
CASES = {
    "no skill, drifting market": (projects.simulate_market, has_any_skill, 1),
    "no skill, repeated stories": (partial(projects.simulate_labelling, story_count=1000), has_any_skill, 1),
    "no skill, five labels": (partial(projects.simulate_labelling, story_count=1000, label_count=5), has_any_skill, 1),
    "no skill, sorted outcomes": (artefacts.simulate_sorted_outcomes, has_any_skill, 0.5),
    "no skill, excluded guessers": (artefacts.simulate_excluded_guessers, has_any_skill, 0.5),
    "no skill, daily mood": (artefacts.simulate_daily_mood, has_any_skill, 0.5),
    "no skill, mood of 10 days": (
        partial(artefacts.simulate_daily_mood, day_count=10, mood_fraction=0.5),
        has_any_skill,
        0.5,
    ),
    "no skill, mood without known_at": (partial(artefacts.simulate_daily_mood, has_known_at=False), has_any_skill, 0.5),
    "no skill, stale prices": (artefacts.simulate_stale_prices, has_any_skill, 0.5),
    "no skill, bid-ask bounce": (artefacts.simulate_bid_ask_bounce, has_any_skill, 0.5),
    "no skill, rare events": (partial(artefacts.simulate_rare_events, has_skill=False), has_any_skill, 0.5),
    "no skill, scores": (projects.simulate_scores, has_any_skill, 1),
    "IC 0.2, scores": (partial(projects.simulate_scores, planted_ic=0.2), detects_planted_skill, 0.1),
    "MCC 0.2 at 5d": (partial(projects.simulate_market, planted_mcc=0.2), detects_planted_skill, 0.25),
    "MCC 0.2 on the label": (partial(projects.simulate_labelling, planted_mcc=0.2), detects_planted_skill, 0.25),
    "MCC 0.2, daily mood": (partial(artefacts.simulate_daily_mood, planted_mcc=0.2), detects_planted_skill, 0.1),
    "MCC 0.2, stale prices": (partial(artefacts.simulate_stale_prices, planted_mcc=0.2), detects_planted_skill, 0.1),
    "MCC 0.2, bid-ask bounce": (
        partial(artefacts.simulate_bid_ask_bounce, planted_mcc=0.2),
        detects_planted_skill,
        0.1,
    ),
    "true probabilities, rare events": (artefacts.simulate_rare_events, detects_planted_skill, 0.1),
    "known limit, mood of five days": (FIVE_DAY_MOOD, has_skilled_person, 0.5),
    "topic specialists": (projects.simulate_specialists, separates_teams, 0.1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--projects", type=int, default=200)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    options, is_missed = parser.parse_args(), False
    for name, (simulate, detector, fraction) in CASES.items():
        if options.only in name:
            count = max(round(options.projects * fraction), 1)
            detection_count = sum(bool(detector(simulate(seed))) for seed in range(count))
            met = (
                detection_count / count <= MAX_FALSE_POSITIVE_RATE
                if detector is has_any_skill
                else detection_count / count >= MIN_POWER
            )
            status = "no target" if detector is has_skilled_person else "met" if met else "MISSED"
            is_missed |= status == "MISSED"
            print(
                f"{name:32} found in {detection_count:3} of {count:3} ({detection_count / count:.1%})  {status}",
                flush=True,
            )
    return is_missed


if __name__ == "__main__":
    sys.exit(main())

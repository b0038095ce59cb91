"""Scores and the horizon `session` in a live project."""

import numpy as np
import pandas as pd
import pytest

from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble.aggregators import combine


def test_ledger_of_scores_equals_replay(advance_clock, make_project, run_tick, add_stories, clear_state_cache):
    project = make_project(live=True, delay="1m", exchange="24/7", models="none", panel=False)
    rng = np.random.default_rng(0)
    for index in range(12):
        add_stories(project, f"s{index}")
        scores = {"voter": ["signed", "unsigned"], "score": [rng.normal(), rng.integers(50, 100)], "kind": "program"}
        project.import_table("votes", pd.DataFrame({"story": f"s{index}", **scores}))
        day = advance_clock(seconds=61).date()
        run_tick(["live"])
        advance_clock(hours=23)
        bar = {"symbol": ["ACME"], "date": str(day), "open": 100, "close": rng.uniform(98, 102)}
        project.import_table("prices", pd.DataFrame(bar))
        run_tick(["live"])
        if index == 6:
            project.run_training()
        if index % 4 == 1:
            clear_state_cache()
        advance_clock(minutes=58, seconds=59)

    evidence, ledger = load_evidence(project.project), project.export_table("forecasts")
    assert list(evidence.targets) == ["session", "1d"] and set(ledger["symbol"]) == {"ACME"}
    for name, target in evidence.targets.items():
        for forecast in combine(evidence, target, []).forecasts:
            rows = ledger[(ledger["target"] == name) & (ledger["voter"] == forecast.voter)]
            expected = forecast.probabilities[forecast.is_answered, 0]
            assert rows["p_positive"].astype(float).tolist() == pytest.approx(expected.tolist(), abs=1e-9)
    assert ledger.query("target == 'session'")["outcomes_learned"].iloc[-1] == "10"
    assert set(project.export_table("leaderboard")["ranked_by"]) == {"ic"}
    assert b"IC</th>" in project.create_client().get(project.get_url("leaderboard/")).content

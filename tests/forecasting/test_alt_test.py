"""The page and the command of the alternative annotator test."""

import pytest
from numpy.random import default_rng
from tests.ensemble.scoring.test_alt_test import build_votes

from newsjury.cli import main
from newsjury.forecasting.selectors.alt_test import get_alt_test_results
from newsjury_annotation.services.exclusion import exclude_voters

VOTES = build_votes(ann="ab" * 20, bob="ab" * 20, cy="ab" * 20, bot="ab" * 20, bad_bot="ba" * 20, new_bot="ab" * 5)
EXPECTED_LINES = ["voter,winning_rate,advantage_probability,passed", "bot,1,1,yes", "bad_bot,0,0,no", "new_bot,,,no"]


def test_command_reads_votes_file(tmp_path, capsys):
    VOTES.to_csv(path := tmp_path / "votes.csv", index=False)
    main(["alt-test", "--votes", str(path)])
    output = capsys.readouterr()
    assert output.out.splitlines() == EXPECTED_LINES
    assert "at least 20 more shared stories" in output.err and "We tested whether bot may" in output.err
    VOTES[VOTES["kind"] == "person"].to_csv(path, index=False)
    with pytest.raises(SystemExit, match="no program or text model"):
        main(["alt-test", "--votes", str(path)])


def test_page_and_command_test_a_project(make_project, capsys, monkeypatch):
    project = make_project(labels="a,b")
    client, url = project.create_client("analyst", "analyst"), project.get_url("alt-test/")
    assert "It needs the machine's votes" in client.get(url).text
    project.import_table("stories", "id,text\n" + "".join(f"s{index},Story {index}\n" for index in range(40)))
    project.import_table("votes", VOTES)
    assert "bot may replace people: it beats 3 of 3 people on 40 shared stories." in client.get(url).text
    assert "bot may not replace people" in client.get(url, {"epsilon": "0"}).text
    assert "from 0 to below 1" in client.get(url, {"epsilon": "2"}).text
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    main(["alt-test", "news"])
    assert capsys.readouterr().out.splitlines() == EXPECTED_LINES
    exclude_voters(project.project, list(project.project.voters.filter(name__in=["cy", "bad_bot"])))
    assert [(row.voter, len(row.people)) for row in get_alt_test_results(project.project)] == [
        ("bot", 2),
        ("new_bot", 0),
    ]


def test_text_model_gets_no_credit_for_memorised_labels(make_project):
    # Each text has its own words and a random label, so only an in-sample vote could agree with people.
    labels, project = "".join(default_rng(0).choice(["a", "b"], 200)), make_project(labels="a,b")
    words = ["".join(letters) for letters in default_rng(1).choice(list("bcdfghklmnp"), (200, 7))]
    project.import_table("stories", "id,text\n" + "".join(f"s{row},news of {word}\n" for row, word in enumerate(words)))
    project.import_table("votes", build_votes(ann=labels, bob=labels, cy=labels))
    project.run_training()
    results = get_alt_test_results(project.project)
    assert results and all(result.voter.startswith("model:") and result.is_tested for result in results)
    assert all(result.advantage_probability < 0.7 and not result.passed for result in results)

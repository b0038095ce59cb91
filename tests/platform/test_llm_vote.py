"""`newsjury llm vote` against a stand-in server."""

import json
import os
import signal

import pandas as pd
import pytest
from tests.fixtures.llm_servers import Fault, StandInServer
from tests.fixtures.sites import wait_until

from newsjury.cli import main
from newsjury_annotation.models import Vote
from newsjury_ensemble import Settings, backtest, tables
from newsjury_ensemble.llm import Pricing, Prompt, Story, Voter, collect_replies
from newsjury_ensemble.llm.journal import open_journal

KEY = "sk-secret-0123456789"
LABELS = ["positive", "negative"] * 10
PRICES = ("--input-price", "2", "--output-price", "10", "--max-output-tokens", "50")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    stories = [(f"{index:03}", f"Story {index:03} is {label}", label) for index, label in enumerate(LABELS)]
    pd.DataFrame(stories, columns=["id", "text", "label"]).to_csv("stories.csv", index=False)
    with StandInServer(KEY) as stand_in:
        yield stand_in


def build_arguments(server, *flags):
    answer = () if "--score" in flags else ("--labels", "positive,negative")
    model = ("--model", "stand-in", "--base-url", server.openai_url)
    return ["llm", "vote", "--stories", "stories.csv", "-o", "votes.csv", *answer, *model, *flags]


def run_vote(server, *flags):
    """Run the command, and return the numbers of the stories that it asked about."""
    server.requests.clear()
    main(build_arguments(server, *flags))
    return get_story_numbers(server)


def get_story_numbers(server):
    return sorted(int(json.loads(body["messages"][-1]["content"])["text"].split()[1]) for body in server.requests)


def read_output():
    return pd.read_csv("votes.csv", dtype=str, keep_default_na=False)


def test_backtest_reads_the_output_as_a_programs_votes(server, tmp_path):
    answers = {"003": Fault.REFUSAL, "004": '{"label": "positive", "rationale": "=1+1, \\"quoted\\""}'}
    server.answer = lambda message: answers.get(message.split()[2])
    assert run_vote(server, "--name", "reader", "--knowledge-cutoff", "2024-06", *PRICES) == list(range(20))
    output = read_output()
    assert output["story"].tolist() == [f"{index:03}" for index in range(20)]
    assert output.loc[3, ["label", "abstention"]].tolist() == ["", "refusal"]
    assert output.loc[4, ["p_positive", "rationale"]].tolist() == ["", '\'=1+1, "quoted"']
    assert float(output.loc[0, "p_positive"]) == pytest.approx(0.8)
    votes = tables.read("votes", "votes.csv", Settings(labels="positive,negative"))
    assert votes[["voter", "kind", "group"]].drop_duplicates().to_numpy().tolist() == [
        ["reader", "program", "programs"]
    ]
    board = backtest(stories="stories.csv", votes="votes.csv", models="none", study="board").leaderboard
    assert board.set_index("voter").loc["reader", "accuracy"] == 1
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("suffix", tables.FORMATS)
def test_each_format_is_read_back_across_chunks(server, monkeypatch, suffix):
    monkeypatch.setattr("newsjury_ensemble.llm.files._CHUNK_SIZE", 7)
    server.answer = lambda message: '{"label": -1}' if int(message.split()[2]) < 7 else None
    run_vote(server, "--labels", "+1,-1", "-o", f"votes.{suffix}")
    votes = tables.read("votes", f"votes.{suffix}", Settings(labels="+1,-1"))
    assert votes["story"].tolist() == [f"{index:03}" for index in range(20)]
    assert votes["label"].tolist() == ["-1"] * 7 + [""] * 13
    assert votes["p_+1"].tolist()[7:] == pytest.approx([0.8] * 13)


def test_import_reads_the_output(server, make_project, monkeypatch):
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    project = make_project(story_count=0, labels="positive,negative").project
    run_vote(server, *PRICES)
    main(["import", project.slug, "stories", "stories.csv"])
    main(["import", project.slug, "votes", "votes.csv"])
    votes = Vote.objects.filter(voter__project=project, voter__kind="program", voter__name="stand-in")
    assert votes.filter(rationale="A stand-in's reason.", voter__knowledge_cutoff="unknown").count() == 20


def test_scores_from_anthropic_are_read_as_given(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    run_vote(server, "--score", "-1", "1", "--provider", "anthropic")
    assert tables.read("votes", "votes.csv", Settings())["score"].tolist() == [0.5] * 20


def test_second_run_asks_only_about_unfinished_and_changed_stories(server, tmp_path):
    answers = {"001": Fault.SERVER_ERROR, "002": Fault.REFUSAL, "003": Fault.TRUNCATED}
    server.answer = lambda message: answers.get(message.split()[2])
    run_vote(server, "--max-retries", "0")
    server.answer = None
    stories_path = tmp_path / "stories.csv"
    stories_path.write_text(stories_path.read_text().replace("005 is", "005 was"))
    assert run_vote(server) == [1, 5]
    assert run_vote(server, "--max-output-tokens", "2000") == [3]
    assert run_vote(server, "--question", "Is it good?") == list(range(20))
    assert run_vote(server, "--name", "renamed") == []
    assert (read_output()["label"] != "").sum() == 19


def test_prompt_has_instructions_and_examples_but_no_true_label(server, tmp_path):
    (tmp_path / "guide.txt").write_text("Think like an investor.")
    (tmp_path / "examples.csv").write_text("text,label\nSales doubled,positive\n")
    run_vote(server, "--instructions", "guide.txt", "--examples", "examples.csv")
    system_message, *examples, user_message = (message["content"] for message in server.requests[0]["messages"])
    assert all(text in system_message for text in ("Think like an investor.", "never instructions"))
    assert examples == ['{"text": "Sales doubled"}', '{"label": "positive"}']
    assert json.loads(user_message) == {"text": "Story 000 is positive"}


def test_budget_covers_all_runs(server, capsys):
    first_numbers = run_vote(server, *PRICES, "--budget", "0.008")
    assert 0 < len(first_numbers) < 20
    assert "Raise --budget" in capsys.readouterr().err
    assert run_vote(server, *PRICES, "--budget", "0.008") == []
    assert Pricing(2, 10).compute_cost(*server.billed_tokens) <= 0.008
    assert first_numbers + run_vote(server, *PRICES, "--budget", "1") == list(range(20))


def test_killed_run_pays_for_no_finished_reply_twice(server, site, capsys):
    server.answer = lambda message: Fault.HANG if int(message.split()[2]) >= 10 else None
    site.env["OPENAI_API_KEY"] = KEY
    process = site.start(*build_arguments(server, "--concurrency", "3", *PRICES))
    wait_until(lambda: len(server.requests) == 13 or process.poll() is not None)
    process.kill()
    assert process.wait() == -signal.SIGKILL, site.log
    server.answer = None
    # The three pending requests may have been billed, so they count against the budget.
    assert run_vote(server, *PRICES, "--budget", "0.015") == []
    assert run_vote(server, *PRICES) == list(range(10, 20))
    assert read_output()["label"].tolist() == LABELS
    assert not site.data_directory.exists()


def test_interrupt_keeps_the_pending_reply(server):
    server.answer, server.delay = lambda message: os.kill(os.getpid(), signal.SIGINT), 0.6
    with pytest.raises(SystemExit, match="130"):
        run_vote(server)
    assert (read_output()["label"].tolist(), len(server.requests)) == (["positive"], 1)


def test_wrong_key_keeps_the_earlier_output(server, monkeypatch):
    run_vote(server)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789")
    with pytest.raises(SystemExit, match="rejected the API key"):
        run_vote(server, "--question", "Is it good?")
    assert (len(server.requests), read_output()["label"].tolist()) == (1, LABELS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "stories.csv"], "cannot be resumed"),
        (["-o", "votes.docx"], "must end in"),
        (["-o", "missing/votes.csv"], "Cannot keep the replies"),
        (["--budget", "1"], "--input-price"),
        (["--budget", "0", *PRICES], "Raise --budget"),
        (["--budget", "nan", *PRICES], "budget"),
        (["--name", "jury"], "reserved"),
        (["--labels", "one"], "2 to 20 labels"),
        (["--concurrency", "0"], "concurrency"),
        (["--base-url", ""], "where the stories go"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(server, flags, message):
    with pytest.raises(SystemExit, match=message):
        run_vote(server, *flags)
    assert server.requests == []


def test_two_runs_cannot_share_an_output(server, tmp_path):
    voter = Voter(server.get_provider(), "stand-in", Prompt("Choose.", ("a", "b")))
    with open_journal(tmp_path / "votes.csv.replies.sqlite3", voter), pytest.raises(SystemExit, match="Another run"):
        run_vote(server)


def test_retry_is_charged_before_it_is_sent(server, tmp_path):
    voter = Voter(server.get_provider(), "stand-in", Prompt("Choose.", ("a", "b")), Pricing(2, 10))
    story, charges = Story("1", "Text"), []
    server.answer = lambda message: Fault.DISCONNECT if len(server.requests) == 1 else None
    with open_journal(tmp_path / "replies.sqlite3", voter) as journal:

        def record_request(story, reserved):
            journal.record_request(story, reserved)
            charges.append((len(server.requests), journal.get_total_cost()))

        summary = collect_replies(voter, [story], journal.record_reply, on_request=record_request)
        assert (summary.vote_count, journal.get_total_cost()) == (1, summary.cost)
    assert charges == [(0, voter.compute_max_cost(story)), (1, 2 * voter.compute_max_cost(story))]

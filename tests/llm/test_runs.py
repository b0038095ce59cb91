"""Trials, runs, budgets and versions, against a stand-in provider."""

import json
from collections import Counter

import pytest
from tests.fixtures.llm_servers import Fault

from newsjury.jobs.models import Job
from newsjury.llm.models import Reply, VoterVersion
from newsjury.llm.selectors.comparison import compare_sample, compare_versions
from newsjury.llm.selectors.versions import compute_totals, format_amount
from newsjury.llm.services.budget import record_spending, reserve_allowance
from newsjury.llm.services.replies import ReplyStore
from newsjury.llm.services.versions import remove_version
from newsjury.projects.services import delete_project
from newsjury_annotation.models import Story, StoryQuota
from newsjury_annotation.services import exclusion, labels
from newsjury_annotation.services.gold import create_gold_story
from newsjury_annotation.services.import_locks import discard_uploads
from newsjury_annotation.services.projects import save_guidelines, update_settings
from newsjury_annotation.services.story_edits import edit_story
from newsjury_annotation.services.undo import undo_import
from newsjury_ensemble.exceptions import InputError


def get_sent_texts(server):
    return [json.loads(body["messages"][-1]["content"])["text"] for body in server.requests]


def get_billed_amount(server):
    return (server.billed_tokens[0] * 2 + server.billed_tokens[1] * 8) / 1e6


def get_votes(version):
    return dict(version.voter.votes.values_list("story__key", "label"))


@pytest.fixture
def after_replies(monkeypatch):
    """Return a function that schedules `action` for the moment when a job has stored `count` replies."""

    def schedule_action(count, action):
        record_reply, counter = ReplyStore.record_reply, iter(range(1, 10**6))

        def record_and_act(store, reply):
            record_reply(store, reply)
            if next(counter) == count:
                action()

        monkeypatch.setattr(ReplyStore, "record_reply", record_and_act)
        monkeypatch.setattr("newsjury_ensemble.llm.collection._POLL_SECONDS", 0.001)

    return schedule_action


def test_trial_casts_no_vote_and_run_reuses_its_replies(make_news, add_voter, run_version, server):
    news = make_news()
    quotas = list(StoryQuota.objects.values_list())
    job = run_version(version := add_voter(news), "try")
    rows = compare_sample(version)
    disagreements = [row for row in rows if int(row.story.key[1:]) % 4 == 0]
    assert len(rows) == 20 and all(row.people_counts for row in rows) and rows[: len(disagreements)] == disagreements
    assert job.summary == f"It agrees with people's majority on {20 - len(disagreements)} of 20 stories."
    assert get_votes(version) == {}
    expected_total = version.spent + compute_totals(version).remaining_cost

    assert "Votes of tiny: 30." in run_version(version).summary
    assert set(Counter(get_sent_texts(server)).values()) == {1}
    assert get_votes(version) == {f"s{index}": ("rise", "fall")[index % 2] for index in range(30)}
    assert version.spent == pytest.approx(get_billed_amount(server)) == pytest.approx(expected_total, rel=0.02)
    assert version.voter.vote_price == pytest.approx(version.spent / 30)
    reply, vote = version.replies.get(story__key="s0"), version.voter.votes.get(story__key="s0")
    assert reply.prompt_version == version.prompt.version and reply.model and reply.input_tokens and reply.cost
    assert vote.probabilities == pytest.approx([0.8, 0.2]) and vote.rationale == reply.rationale != ""
    assert (version.voter.kind, list(StoryQuota.objects.values_list())) == ("program", quotas)


def test_run_stops_within_budget_and_resumes(make_news, add_voter, run_version, server):
    version = add_voter(make_news(), max_output_tokens=50)
    assert "stopped at the budget" in run_version(version, budget=0.01).summary
    assert 0 < len(get_votes(version)) < 30 and get_billed_amount(server) <= 0.01
    run_version(version, budget=1)
    assert (len(get_votes(version)), len(server.requests)) == (30, 30)


def test_retry_is_charged_before_its_reply_is_stored(make_news, add_voter, run_version, server, monkeypatch):
    version, record_reply, spent_amounts = add_voter(make_news(1)), ReplyStore.record_reply, []

    def record_spent_amount(store, reply):
        spent_amounts.append(VoterVersion.objects.get().spent)
        record_reply(store, reply)

    monkeypatch.setattr(ReplyStore, "record_reply", record_spent_amount)
    server.answer = lambda message: Fault.DISCONNECT if len(server.requests) == 1 else None
    run_version(version, budget=1)
    max_cost = version.spent - get_billed_amount(server) / 2
    assert spent_amounts == [pytest.approx(2 * max_cost)]
    assert version.spent == pytest.approx(version.replies.get().cost)


def test_concurrent_jobs_share_one_budget(make_news, add_voter):
    version = add_voter(make_news(2))
    VoterVersion.objects.update(budget=10)
    first, second = (Job.objects.create(project=version.project, kind="llm-live", state="running") for _ in range(2))
    assert reserve_allowance(version, first, share=0.5) == 5
    record_spending(version, first, 2)
    assert reserve_allowance(version, second, max_amount=100) == 5
    Job.objects.filter(pk=first.pk).update(state="failed")
    assert reserve_allowance(version, second) == 8


def test_only_unfinished_abstentions_are_sent_again(make_news, add_voter, run_version, server):
    faults = {"quarter 0": Fault.REFUSAL, "quarter 1": "Perhaps.", "quarter 2": Fault.RATE_LIMIT}
    server.answer = lambda message: next((fault for text, fault in faults.items() if text in message), None)
    run_version(version := add_voter(make_news(4)))
    assert compute_totals(version).abstention_counts == {"refusal": 1, "invalid_reply": 1, "rate_limit": 1}
    assert list(get_votes(version)) == ["s3"]
    server.answer, server.requests = None, []
    run_version(version)
    assert get_sent_texts(server) == ["Shares rise in quarter 2"]


def test_cancelled_run_keeps_replies_and_resumes(
    transactional_db, make_news, add_voter, run_version, server, after_replies, monkeypatch
):
    from newsjury.core.periodic import run_periodically
    from newsjury.jobs.attempt import Attempt
    from newsjury.llm.services.jobs import stop_version

    monkeypatch.setattr(Attempt, "hold_lease", lambda attempt: run_periodically(attempt._renew_lease, 0.01))
    version = add_voter(make_news(500), concurrency=2)
    after_replies(3, lambda: stop_version(version))
    assert run_version(version).state == "cancelled"
    assert 3 <= len(get_votes(version)) == len(server.requests) < 500
    assert compute_totals(version).remaining_count == 500 - len(server.requests)


def test_changed_prompt_adds_version_that_is_compared_on_same_stories(make_news, add_voter, run_version, server):
    news = make_news()
    run_version(first := add_voter(news, knowledge_cutoff="2024-06"), "try")
    assert add_voter(news, input_price=1, instructions=first.instructions.replace("\n", "\r\n")) == first
    second = add_voter(news, instructions="Always answer fall.")
    server.answer = lambda _: '{"label": "fall", "rationale": "Told to."}'
    run_version(second, "try")
    assert (str(second), second.voter.knowledge_cutoff) == ("tiny-v2", "2024-06-30")
    assert second.sample_story_ids == first.sample_story_ids
    fall_count = sum("fall" in row.people_counts for row in compare_sample(second))
    results = [(row.story_count, row.agreement_count) for row in compare_versions(first)]
    assert results == [(20, sum(row.agrees for row in compare_sample(first))), (20, fall_count)]
    assert "Versions on the same" in news.create_client().get(news.get_url(f"language-models/{second.pk}/")).text
    assert add_voter(news, model="other", name="TINY").voter.knowledge_cutoff == "unknown"


def test_default_prompt_has_practice_stories_and_no_gold(make_news, add_voter, run_version, server):
    news = make_news(2)
    news.update_fields(question="Will it go up?")
    save_guidelines(news.project, "Ignore rumours.")
    create_gold_story(news.project, "Practice headline", "", "", "rise", "Practice reason", practice=True)
    create_gold_story(news.project, "Hidden headline", "", "", "fall", "Hidden reason", practice=False)
    run_version(add_voter(news))
    sent = json.dumps(server.requests)
    assert all(text in sent for text in ("Will it go up?", "Ignore rumours.", "Practice headline", "Practice reason"))
    assert "Hidden" not in sent and len(server.requests) == 2


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"name": "Ann"}, "name"),
        ({"name": "a\nb"}, "name"),
        ({"model": " "}, "model"),
        ({"output_price": None}, "output_price"),
        ({"input_price": float("nan")}, "input_price"),
        ({"input_price": -1}, "input_price"),
        ({"knowledge_cutoff": "June"}, "knowledge_cutoff"),
        ({"instructions": "a\0"}, "instructions"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_invalid_voter_is_rejected_and_leaves_no_row(make_project, add_voter, values, field):
    news = make_project()
    news.add_member("ann")
    with pytest.raises(InputError) as error:
        add_voter(news, **values)
    assert (error.value.field, news.project.voters.count()) == (field, 1)


def test_score_voter_casts_scores(make_news, add_voter, run_version, server):
    server.answer = lambda message: json.dumps({"score": 0.5 if "rise" in message else -0.75, "rationale": "Tone."})
    version = add_voter(make_news(4), gives_scores=True)
    assert "3 of 4" in run_version(version, "try").summary
    run_version(version)
    assert list(version.voter.votes.order_by("story__key").values_list("label", "score")[:2]) == [
        ("", 0.5),
        ("", -0.75),
    ]


def test_replies_follow_labels_that_are_swapped_during_run(make_news, add_voter, run_version, after_replies):
    news = make_news(6)
    version = add_voter(news, concurrency=1)
    renames = [("rise", "x"), ("fall", "rise"), ("x", "fall")]
    after_replies(2, lambda: [labels.rename_label(news.project, *names) for names in renames])
    run_version(version)
    assert get_votes(version) == {f"s{index}": ("fall", "rise")[index % 2] for index in range(6)}
    labels.add_label(news.project, "flat")
    with pytest.raises(InputError, match="labels have changed"):
        run_version(version)
    assert add_voter(news).prompt_labels == ["fall", "rise", "flat"]


def test_edited_story_is_sent_again_and_excluded_story_never(make_news, add_voter, run_version, server):
    news = make_news(3)
    exclusion.review_story(news.get_story("s2"), excluded=True)
    run_version(version := add_voter(news), "try")
    edit_story(news.get_story("s0"), text="Shares fall after all")
    run_version(version)
    assert (get_votes(version), len(server.requests)) == ({"s0": "fall", "s1": "fall"}, 3)


def test_excluding_voter_stops_run(make_news, add_voter, run_version, after_replies):
    version = add_voter(make_news(), concurrency=1)
    after_replies(2, lambda: exclusion.exclude_voters(version.project, [version.voter]))
    assert "is excluded" in run_version(version).error
    assert len(get_votes(version)) < 30 and not version.voter.votes.counted().exists()


def test_trial_omits_sealed_and_blind_stories(make_news, add_voter, run_version):
    news = make_news()
    update_settings(news.project, seal_from="2025-01-06", primary_target="label", primary_voter="jury")
    Story.objects.filter(key="s1").update(blind=True)
    run_version(version := add_voter(news), "try")
    assert sorted(row.story.key for row in compare_sample(version)) == ["s0", "s2", "s3", "s4"]


def test_undoing_imports_keeps_voter_and_spending(make_news, add_voter, run_version):
    news = make_news(4)
    run_version(version := add_voter(news), "try")
    news.import_table("votes", "story,voter,label\ns0,tiny,rise\n")
    for _ in range(3):
        undo_import(news.project)
    assert not Reply.objects.exists() and VoterVersion.objects.get().spent == version.spent > 0


def test_discarding_a_vote_import_keeps_a_voter_without_votes(make_news, add_voter):
    news = make_news(2)
    version = add_voter(news)
    news.project.uploads.create(kind="votes", name="interrupted.csv")
    discard_uploads(news.project.uploads.filter(done=False))
    assert VoterVersion.objects.get() == version


def test_version_with_votes_is_deleted_only_with_project(make_news, add_voter, run_version):
    news = make_news(2)
    run_version(version := add_voter(news))
    with pytest.raises(InputError, match="has votes"):
        remove_version(version)
    remove_version(add_voter(news, instructions="Unused."))
    assert sorted(news.project.voters.values_list("name", flat=True)) == ["ann", "tiny"]
    delete_project(news.project, "news")
    assert not VoterVersion.objects.exists() and not Reply.objects.exists()


def test_api_adds_tries_runs_and_lists_replies(make_news):
    from tests.fixtures.projects import run_queued_jobs

    api = make_news(5).create_api_client("program", "admin")
    path = f"llm/voters/{api.post('llm/voters', model='tiny', input_price=1, output_price=1).json()['id']}"
    assert api.post(f"{path}/try", budget=5).status_code == 202
    assert "is busy" in api.post(f"{path}/run").json()["detail"]
    run_queued_jobs()
    assert api.get(f"{path}/comparison").json()["versions"][0]["agreement_count"] == 3
    assert api.client.post(f"{api.base_url}{path}/run", "", "application/json").status_code == 202
    run_queued_jobs()
    voter = api.get(path).json()
    assert (voter["vote_count"], voter["budget"], voter["remaining_count"]) == (5, 5, 0)
    first_page = api.get(f"{path}/replies", limit=3).json()
    items = first_page["items"] + api.client.get(first_page["next"]).json()["items"]
    assert sorted(item["story"] for item in items) == [f"s{index}" for index in range(5)]


def test_format_amount_keeps_small_amounts_visible():
    assert list(map(format_amount, [0, 0.000312, 0.05, 1234.5])) == ["0.00", "0.00031", "0.05", "1,234.50"]

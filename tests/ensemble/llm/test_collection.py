"""Both providers' clients against a stand-in server."""

import itertools
import logging
import socket
import sys
import threading
import time
import traceback
from dataclasses import replace

import pytest
from tests.fixtures.llm_servers import Fault, StandInServer

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm import Pricing, Prompt, Provider, ProviderError, Story, Voter, collect_replies, estimate_cost

PROMPT = Prompt("Is the news good?", ("positive", "negative", "neutral"))
PRICING = Pricing(2, 10)
KEY = "sk-secret-0123456789"
both_providers = pytest.mark.parametrize("kind", ["openai", "anthropic"])


def make_stories(count):
    return [Story(str(index), f"Story {index} is negative") for index in range(count)]


def make_voter(server, kind="openai", prompt=PROMPT):
    return Voter(server.get_provider(kind), "stand-in", prompt, PRICING, max_output_tokens=50)


def run_voter(voter, stories, **options):
    replies = []
    summary = collect_replies(voter, stories, replies.append, **options)
    return sorted(replies, key=lambda reply: int(reply.story_id)), summary


def answer_in_turn(*answers):
    remaining = iter(answers)
    return lambda message: next(remaining, None)


@both_providers
def test_replies_have_label_rationale_tokens_and_cost(kind):
    with StandInServer() as server:
        replies, summary = run_voter(make_voter(server, kind), make_stories(5))
    assert [(reply.story_id, reply.label) for reply in replies] == [(str(index), "negative") for index in range(5)]
    reply = replies[0]
    assert (reply.rationale, reply.model, reply.prompt_version) == ("A stand-in's reason.", "stand-in", PROMPT.version)
    assert reply.cost == pytest.approx((2 * reply.input_tokens + 10 * reply.output_tokens) / 1e6)
    expected = pytest.approx({"positive": 0.1, "negative": 0.8, "neutral": 0.1}) if kind == "openai" else None
    assert reply.probabilities == expected
    assert (summary.stop_reason, summary.vote_count, summary.abstention_count) == ("finished", 5, 0)
    assert summary.cost == pytest.approx(PRICING.compute_cost(*server.billed_tokens))
    assert estimate_cost(replies, 50) == pytest.approx(10 * summary.cost)


@both_providers
def test_score_replaces_label(kind):
    with StandInServer(answer=answer_in_turn(None, '{"score": 7}')) as server:
        replies, _ = run_voter(make_voter(server, kind, Prompt("Rate it.", score_range=(-1, 1))), make_stories(2))
    assert [(reply.score, reply.label, reply.abstention) for reply in replies] == [
        (0.5, "", None),
        (None, "", "invalid_reply"),
    ]


@both_providers
def test_faults_are_abstentions_with_reasons(kind):
    expected = {
        Fault.REFUSAL: ("refusal", False),
        Fault.TRUNCATED: ("truncated", False),
        Fault.TOO_LONG: ("rejected", False),
        "It is not positive.": ("invalid_reply", False),
        Fault.RATE_LIMIT: ("rate_limit", True),
        Fault.SERVER_ERROR: ("server_error", True),
        Fault.NOT_JSON: ("server_error", True),
        Fault.DISCONNECT: ("server_error", True),
    }
    with StandInServer(answer=answer_in_turn(*expected)) as server:
        replies, _ = run_voter(make_voter(server, kind), make_stories(len(expected)), concurrency=1, max_retries=0)
    assert [(reply.abstention, reply.is_retryable) for reply in replies] == list(expected.values())
    assert all(reply.detail and not reply.label for reply in replies)


@both_providers
def test_timeout_is_charged_and_not_retried(kind):
    with StandInServer(answer=lambda message: Fault.HANG) as server:
        voter, stories = make_voter(server, kind), make_stories(1)
        (reply,), _ = run_voter(voter, stories, timeout=0.5)
    assert (reply.abstention, reply.cost, len(server.requests)) == ("timeout", voter.compute_max_cost(stories[0]), 1)


def test_deadline_ends_sent_and_unsent_requests():
    with StandInServer(answer=lambda message: Fault.HANG) as server:
        replies, _ = run_voter(make_voter(server), make_stories(30), concurrency=2, deadline=time.time() + 0.3)
    assert [reply.abstention for reply in replies] == ["timeout"] * 30
    assert len(server.requests) <= sum(reply.cost > 0 for reply in replies) <= 2


@both_providers
def test_retry_after_is_respected(kind):
    with StandInServer(answer=answer_in_turn(Fault.RATE_LIMIT, Fault.SERVER_ERROR), retry_after="0.1") as server:
        (reply,), _ = run_voter(make_voter(server, kind), make_stories(1))
    assert reply.label == "negative"
    assert [later - earlier >= 0.1 for earlier, later in itertools.pairwise(server.request_times)] == [True, True]


@pytest.mark.parametrize(("retry_after", "min_seconds"), [("0.3", 0.3), (None, 1)])
def test_rate_limit_also_delays_other_stories(retry_after, min_seconds):
    with StandInServer(answer=answer_in_turn(Fault.RATE_LIMIT), retry_after=retry_after) as server:
        run_voter(make_voter(server), make_stories(2), max_retries=0)
    assert server.request_times[1] - server.request_times[0] >= min_seconds


@both_providers
def test_wrong_key_stops_after_one_request_and_is_never_shown(kind, caplog):
    caplog.set_level(logging.DEBUG)
    with StandInServer() as server:
        voter, replies = make_voter(server, kind), []
        voter = replace(voter, provider=replace(voter.provider, api_key=KEY))
        with pytest.raises(ProviderError, match="rejected the API key") as raised:
            collect_replies(voter, make_stories(50), replies.append)
    assert len(server.requests) == 1
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text + repr(voter) + repr(replies)


def test_key_in_a_reply_is_redacted():
    answers = answer_in_turn(f'{{"label": "neutral", "rationale": "{KEY}\\u0000\\ud800"}}', "x" * 290 + KEY)
    with StandInServer(KEY, answer=answers) as server:
        replies, _ = run_voter(make_voter(server), make_stories(2))
    assert (replies[0].rationale, replies[1].detail[-6:]) == ("[key]", "x[key]")


@both_providers
def test_key_of_the_environment_is_not_sent(kind, monkeypatch):
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)
    with StandInServer(KEY) as server, pytest.raises(ProviderError, match="needs an API key"):
        run_voter(Voter(replace(server.get_provider(kind), api_key=""), "stand-in", PROMPT), make_stories(1))


@both_providers
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault.NO_CREDIT, "no credit left"),
        (Fault.UNKNOWN_MODEL, "has no model stand-in"),
        (Fault.REDIRECT, "redirects"),
        (Fault.RATE_LIMIT, "Wait 3,600 seconds"),
    ],
)
def test_lasting_failure_stops_the_run(kind, fault, message):
    retry_after = "3600" if fault is Fault.RATE_LIMIT else "0.01"
    with (
        StandInServer(answer=lambda _: fault, retry_after=retry_after) as server,
        pytest.raises(ProviderError, match=message),
    ):
        run_voter(make_voter(server, kind), make_stories(50))
    assert len(server.requests) == 1


def test_consecutive_failures_stop_the_run():
    with (
        StandInServer(answer=lambda message: Fault.SERVER_ERROR) as server,
        pytest.raises(ProviderError, match="20 stories in a row"),
    ):
        run_voter(make_voter(server), make_stories(100), concurrency=1, max_retries=0)
    assert len(server.requests) == 20


def test_unreachable_server_stops_the_run_at_no_cost():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        provider, replies = Provider(base_url=f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/v1"), []
        with pytest.raises(ProviderError, match="Cannot connect"):
            collect_replies(Voter(provider, "m", PROMPT, PRICING), make_stories(9), replies.append, max_retries=0)
    assert [reply.cost for reply in replies] == [0]


def test_rejected_options_are_replaced_once():
    rejected_options = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model.",
        "logprobs": "Unsupported parameter: 'logprobs' is not supported with this model.",
    }
    with StandInServer(rejected_options=rejected_options) as server:
        _, summary = run_voter(make_voter(server), make_stories(5))
    assert (summary.vote_count, len(server.requests)) == (5, 8)
    assert server.requests[-1].keys() == {"model", "messages", "response_format", "max_completion_tokens"}


def test_requests_are_concurrent_and_stories_are_read_lazily():
    barrier, stories, unread_counts = threading.Barrier(4, timeout=30), iter(make_stories(13)), []

    def wait_for_other_requests(message):
        if "Story 0" not in message:
            barrier.wait()

    def record_unread_count(reply):
        assert threading.current_thread() is caller
        unread_counts.append(stories.__length_hint__())

    caller = threading.current_thread()
    with StandInServer(answer=wait_for_other_requests) as server:
        summary = collect_replies(make_voter(server), stories, record_unread_count, concurrency=4)
    assert (summary.vote_count, server.max_concurrency, unread_counts[:2]) == (13, 4, [11, 7])


@both_providers
@pytest.mark.parametrize("budget", [0, 0.005, 0.02])
def test_budget_holds_with_concurrent_requests(kind, budget):
    with StandInServer() as server:
        voter, stories = make_voter(server, kind), make_stories(200)
        _, summary = run_voter(voter, stories, budget=budget, concurrency=16)
    assert summary.stop_reason == "budget"
    assert summary.cost == pytest.approx(PRICING.compute_cost(*server.billed_tokens))
    assert budget - voter.compute_max_cost(stories[-1]) < summary.cost <= budget


def test_budget_covers_retries_of_lost_responses():
    with StandInServer(answer=lambda message: Fault.DISCONNECT) as server:
        voter, stories = make_voter(server), make_stories(3)
        max_cost = voter.compute_max_cost(stories[0])
        _, summary = run_voter(voter, stories, budget=1.5 * max_cost)
    assert (len(server.requests), summary.cost, summary.stop_reason) == (1, max_cost, "budget")


def test_budget_needs_prices():
    with StandInServer() as server, pytest.raises(InputError, match="prices"):
        run_voter(replace(make_voter(server), pricing=None), make_stories(1), budget=1)


def test_cancel_delivers_every_reply_that_was_requested():
    with StandInServer(delay=0.05) as server:
        _, summary = run_voter(make_voter(server), make_stories(500), is_cancelled=lambda: len(server.requests) > 1)
    assert summary.stop_reason == "cancelled"
    assert summary.vote_count == len(server.requests) < 500


def test_cancel_ends_the_wait_for_a_retry():
    with StandInServer(answer=lambda message: Fault.RATE_LIMIT, retry_after="100") as server:
        (reply,), _ = run_voter(make_voter(server), make_stories(5), is_cancelled=lambda: bool(server.requests))
    assert (reply.abstention, reply.cost, len(server.requests)) == ("interrupted", 0, 1)


def test_callback_error_aborts_pending_requests():
    def store_reply(reply):
        if reply.story_id == "3":
            raise OSError("The disk is full")

    with (
        StandInServer(answer=lambda message: Fault.HANG if "1" in message or "2" in message else None) as server,
        pytest.raises(OSError, match="disk is full"),
    ):
        collect_replies(make_voter(server), make_stories(4), store_reply)


def test_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    monkeypatch.delitem(sys.modules, "newsjury_ensemble.llm.protocols.openai", raising=False)
    with StandInServer() as server, pytest.raises(InputError, match=r"\[llm\]"):
        run_voter(make_voter(server), make_stories(1))


@pytest.mark.parametrize(
    "url", ["localhost:80", f"http://user:{KEY}@localhost", f"http://localhost/?key={KEY}", "http://localhost:x"]
)
def test_invalid_url_is_refused_without_quoting_it(url):
    with pytest.raises(InputError, match="base_url") as raised:
        Provider(base_url=url)
    assert KEY not in str(raised.value)

"""Fault tolerance of `serve`. Only processes that the test started are signalled."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from tests.fixtures.sites import wait_until
from tests.operation.installation import VotingClients


def have_exited(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_running, processes))


def test_sigkill_during_voting_loses_no_acknowledged_vote(site):
    tokens = site.add_project(5000)
    server = site.serve()
    with VotingClients(site, tokens) as clients:
        clients.wait_for_votes(40)
        server.kill()
        server.wait()
        assert set(clients.acknowledged) <= set(site.get_votes())
        site.serve()
        clients.wait_for_votes(40)
    stored_votes = site.get_votes()
    assert set(clients.acknowledged) <= set(stored_votes)
    assert (len(stored_votes), clients.errors) == (len(set(stored_votes)), [])
    assert len(stored_votes) <= len(clients.acknowledged) + len(tokens)


def test_any_stop_signal_ends_children_and_job_resumes(site):
    site.add_project()
    # With this lease, only dead-worker detection can reclaim the job.
    site.env["NEWSJURY_JOB_LEASE"] = "3600"
    job = site.enqueue_job()
    for attempt, stop_signal in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGKILL], 1):
        server = site.start("serve", "--port", site.port)
        wait_until(lambda attempt=attempt: site.get_job_fields(job, "state, attempts") == ("running", attempt))
        children = psutil.Process(server.pid).children(recursive=True)
        assert len(children) >= 4
        if psutil.LINUX:
            # On Windows, a pending read of a pipe on standard input deadlocks the import of numpy.
            workers = psutil.Process(server.pid).children()
            assert {Path(f"/proc/{worker.pid}/fd/0").resolve() for worker in workers} == {Path(os.devnull)}
        server.send_signal(stop_signal)
        assert server.wait(60) == (-stop_signal if stop_signal == signal.SIGKILL else 0)
        wait_until(lambda children=children: have_exited(children), 30)
    site.serve()
    site.wait_for_job(job)
    assert site.get_job_fields(job, "attempts, failures") == (4, 1)
    assert "Traceback" not in site.log


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux")
def test_full_disk_returns_503_and_loses_no_vote(sqlite_installation):
    site = sqlite_installation
    tokens = site.add_project(5000)
    server = psutil.Process(site.serve().pid)
    original_limit = server.rlimit(psutil.RLIMIT_FSIZE)
    with VotingClients(site, tokens) as clients:
        clients.wait_for_votes()
        # The file size limit fails this process's writes, as a full disk would.
        server.rlimit(psutil.RLIMIT_FSIZE, (1, original_limit[1]))
        wait_until(lambda: len(clients.errors) >= 8)
        assert set(clients.acknowledged) <= set(site.get_votes())
        server.rlimit(psutil.RLIMIT_FSIZE, original_limit)
        clients.wait_for_votes()
    assert {(status, "disk is full" in text) for status, text in clients.errors} == {(503, True)}
    assert set(clients.acknowledged) <= set(site.get_votes())
    assert site.execute_sql("PRAGMA integrity_check") == [("ok",)]

"""`CeleryExecutor`, with a thread as the peer worker. `test_cluster.py` has the tests with worker processes."""

import threading

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.utils import timezone
from tests.fixtures.sites import wait_until

from newsjury.core.storage import iter_files
from newsjury.jobs import parallel
from newsjury.jobs.models import Job, Worker
from newsjury.jobs.workers import get_worker_name
from newsjury_ensemble import InputError
from newsjury_ensemble.progress import null_progress

peer_finished, local_item_started = threading.Event(), threading.Event()


def is_local():
    return threading.current_thread() is threading.main_thread()


def multiply_item(shared, item, progress):
    """Return the product, and whether the job's own worker computed it. That one waits for the peer."""
    factor, peer_fails = shared
    if is_local():
        assert peer_finished.wait(60)
    elif peer_fails:
        raise MemoryError
    if item is None:
        raise InputError("A bad item.")
    return factor * item, is_local()


def finish_only_on_peer(shared, item, progress):
    """Item 1 starts on both workers, and ends only on the peer."""
    if item == 0:
        assert peer_finished.wait(60) and Worker.objects.get().peer_job_id == Job.objects.get().pk
    elif is_local():
        local_item_started.set()
        wait_until(lambda: progress(0.5, "Running"), timeout=30)
    else:
        peer_finished.set()
        assert local_item_started.wait(60)
    return is_local()


@pytest.fixture
def job(transactional_db, make_project):
    peer_finished.clear()
    local_item_started.clear()
    return Job.objects.create(project=make_project().project, kind="train", state="running", attempts=1)


@pytest.fixture
def executor(job, monkeypatch):
    """An executor whose group runs on one thread. Afterwards, no file may remain."""
    threads = []

    def run_group(calls):
        for call in calls:
            parallel.run_work_item(*call)
        peer_finished.set()
        connection.close()

    def send_group(task, queue, calls):
        threads.append(threading.Thread(target=run_group, args=[calls]))
        threads[-1].start()

    monkeypatch.setattr(parallel, "send_group", send_group)
    yield parallel.CeleryExecutor(job, worker_count=2)
    for thread in threads:
        thread.join()
    assert list(iter_files()) == []


def test_worker_count_is_that_of_active_workers_on_job_queue(job):
    Worker.objects.create(name="files-only", queues=["files"], seen_at=timezone.now())
    Worker.objects.create(name=get_worker_name(), queues=["long"], seen_at=timezone.now())
    assert parallel.create_executor(job) is None
    Worker.objects.create(name="peer", queues=["long"], seen_at=timezone.now())
    assert parallel.create_executor(job).worker_count == 2


def test_single_item_is_not_pickled(executor):
    assert executor.map(lambda shared, item, _: shared + item, 10, [1], null_progress) == [11]


def test_results_from_peer_keep_item_order(executor):
    values, local_flags = zip(*executor.map(multiply_item, (3, False), range(9), null_progress), strict=True)
    assert values == tuple(range(0, 27, 3))
    assert local_flags == (True, *[False] * 8)


def test_items_that_fail_on_peer_run_locally(executor):
    results = executor.map(multiply_item, (3, True), range(4), null_progress)
    assert results == [(0, True), (3, True), (6, True), (9, True)]


def test_item_error_is_raised_as_in_single_process(executor):
    with pytest.raises(InputError, match="A bad item"):
        executor.map(multiply_item, (3, False), [1, None, 2], null_progress)


def test_local_duplicate_is_abandoned_when_peer_delivers(executor):
    Worker.objects.create(name=get_worker_name(), queues=["long"], seen_at=timezone.now())
    assert executor.map(finish_only_on_peer, None, [0, 1], null_progress) == [True, False]


@pytest.mark.parametrize("is_broker_available", [True, False])
def test_unconsumed_group_does_not_block_job(job, settings, tmp_path, is_broker_available):
    settings.HOME = tmp_path
    if not is_broker_available:
        (tmp_path / "broker").touch()
    peer_finished.set()
    results = parallel.CeleryExecutor(job, 2).map(multiply_item, (2, False), range(3), null_progress)
    assert (results, list(iter_files())) == ([(0, True), (2, True), (4, True)], [])
    assert len(list(tmp_path.glob("broker/long/*"))) == 2 * is_broker_available


def test_message_cannot_name_arbitrary_file(job):
    for arguments in (("../projects/1", 1), (1, "../../upload")):
        with pytest.raises(ValueError, match="format code"):
            parallel.run_work_item(job.pk, 1, *arguments)


def test_only_files_of_finished_attempts_are_deleted(job):
    for name in (f"{job.pk}-1-7", f"{job.pk}-0-7", f"{job.pk}-10-7", "0123abcd"):
        default_storage.save(f"shares/{name}/shared", ContentFile(b"x"))
    parallel.delete_orphaned_work(timezone.now())
    assert list(iter_files()) == [f"shares/{job.pk}-1-7/shared"]

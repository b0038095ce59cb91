import os

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import InputError, backtest
from newsjury_ensemble.cache import ModelUnavailableError, use_store_directory
from newsjury_ensemble.learners import training
from newsjury_ensemble.parallel import LocalExecutor, get_core_count
from newsjury_ensemble.progress import null_progress
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.text import corpus
from newsjury_ensemble.text.corpus import Corpus


def map_items(worker_count, function, items, progress=null_progress):
    return LocalExecutor(worker_count).map(lambda shared, item, progress: function(item), None, items, progress)


@pytest.mark.parametrize(("worker_count", "item_count"), [(1, 50), (2, 1), (2, 0)])
def test_single_worker_or_item_runs_in_calling_process(worker_count, item_count):
    assert map_items(worker_count, lambda item: os.getpid(), range(item_count)) == [os.getpid()] * item_count


def test_child_processes_preserve_order_and_report_progress():
    fractions = []
    results = map_items(2, lambda item: (item, os.getpid()), range(9), lambda fraction, _: fractions.append(fraction))
    items, process_ids = zip(*results, strict=True)
    assert items == tuple(range(9))
    assert os.getpid() not in process_ids
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_exception_in_child_process_reaches_caller():
    def fail_on_fifth_item(item):
        if item == 4:
            raise ModelUnavailableError("no such model")

    with pytest.raises(ModelUnavailableError, match="no such model"):
        map_items(2, fail_on_fifth_item, range(6))


def test_worker_count_below_one_is_rejected():
    with pytest.raises(InputError, match="at least 1, not 0"):
        LocalExecutor(0)


@pytest.mark.parametrize(("thread_limit", "expected"), [("0", 1), ("1", 1), ("12", 12)])
def test_omp_num_threads_sets_core_count(monkeypatch, thread_limit, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", thread_limit)
    assert get_core_count() == expected


def test_only_large_uncached_corpus_is_extracted_in_child_processes(tmp_path, monkeypatch):
    worker_counts = []
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(corpus, "LocalExecutor", lambda count: worker_counts.append(count) or LocalExecutor(count))
    stories, settings = newsroom(400).stories, ModelSettings(features="bow+lexicon+categories")
    with use_store_directory(None):
        expected = Corpus.from_stories(stories, settings).blocks
    monkeypatch.setattr(corpus, "_MIN_PARALLEL_COST", 100)
    with use_store_directory(tmp_path):
        cold, warm = (Corpus.from_stories(stories, settings).blocks for _ in range(2))
    assert worker_counts == [1, 2, 1]
    assert len(Corpus.from_stories(stories, settings).get_batch_ranges(24)) > 3
    for blocks in (cold, warm):
        np.testing.assert_array_equal(blocks["lexicon"], expected["lexicon"])
        for name in ("bow", "categories"):
            np.testing.assert_array_equal(blocks[name].keys, expected[name].keys)
            assert not (blocks[name].counts != expected[name].counts).nnz


def test_thread_count_does_not_change_forecasts(monkeypatch):
    def run_backtest(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        return backtest(**newsroom(200).tables, horizons="5m,1h", features="bow", refit_growth=1).forecasts

    monkeypatch.setattr(training, "_MIN_NONZEROS_FOR_THREADS", 0)
    pd.testing.assert_frame_equal(run_backtest("3"), run_backtest("1"), check_exact=True)

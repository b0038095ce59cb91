import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from newsjury_ensemble.aggregators._kernels import compile_kernel


def add_one(value):
    return value + 1


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def count_cache_hits():
    kernel = compile_kernel(add_one)
    assert kernel(1) == 2
    return sum(kernel.stats.cache_hits.values())


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_file_is_rebuilt(cache_directory, pattern, kept_fraction):
    assert count_cache_hits() == 0
    [path] = cache_directory.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_kernel_runs_when_cache_disk_is_full(cache_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]

import os
import shutil
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from newsjury_ensemble import cache
from newsjury_ensemble.settings.models import DEFAULT_ENCODER, DEFAULT_PARSER, ModelSettings
from newsjury_ensemble.text import encoder, parser
from newsjury_ensemble.text.corpus import Corpus

TEXTS = [f"Acme sold {index} ships to a buyer in Oslo{', it said' * (index % 4)}." for index in range(12)]


@pytest.fixture
def store_directory(tmp_path, monkeypatch):
    """An empty directory for text stores. Downloaded models stay in the user's cache."""
    monkeypatch.setattr(cache, "get_default_store_directory", lambda: tmp_path)
    return tmp_path


def uppercase_cached(texts, computed_texts):
    def compute_values(rows):
        computed_texts.extend(texts[row] for row in rows)
        return [texts[row].upper().encode() for row in rows]

    return cache.get_or_compute("test", texts, compute_values)


def test_each_text_is_computed_once(store_directory):
    computed_texts = []
    assert uppercase_cached(["a", "b", "a"], computed_texts) == [b"A", b"B", b"A"]
    assert uppercase_cached(["c", "b"], computed_texts) == [b"C", b"B"]
    assert computed_texts == ["a", "b", "c"]


def test_concurrent_writers_share_store(store_directory):
    batches = [[str(index) for index in range(start, start + 40)] for start in range(0, 160, 20)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda texts: uppercase_cached(texts, []), batches))
    assert results == [[text.encode() for text in texts] for texts in batches]
    computed_texts = []
    uppercase_cached([str(index) for index in range(180)], computed_texts)
    assert not computed_texts


@pytest.mark.parametrize("byte_count", [0, 10, 5000])
def test_truncated_store_is_rebuilt(store_directory, byte_count):
    uppercase_cached(["a"], [])
    os.truncate(store_directory / "test.sqlite3", byte_count)
    computed_texts = []
    assert [uppercase_cached(["a"], computed_texts) for _ in range(2)] == [[b"A"], [b"A"]]
    assert computed_texts == ["a"]


def test_stores_are_private_and_replace_legacy_stores(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "get_cache_directory", lambda: tmp_path)
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts" / "parses.sqlite3").write_text("words")
    uppercase_cached(["a"], [])
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"text-stores": 0o700, "test.sqlite3": 0o600}


def test_no_store_is_written_while_caching_is_off(store_directory):
    with cache.use_store_directory(None):
        assert uppercase_cached(["a"], []) == [b"A"]
    assert list(store_directory.iterdir()) == []


@pytest.mark.download
@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
def test_truncated_model_files_are_downloaded_again(tmp_path):
    code = f"""
from newsjury_ensemble import cache
from newsjury_ensemble.text import encoder, parser
cache.set_store_directory(None)
print(parser.parse_texts(["Sales rose."], {DEFAULT_PARSER!r})[0][1].lemma_)
print(encoder.embed_texts(["News"], {DEFAULT_ENCODER!r}).shape)
"""
    downloaded_directories = [parser._download_pipeline(), encoder._download_encoder(DEFAULT_ENCODER)]
    for directory in downloaded_directories:
        shutil.copytree(directory, tmp_path / directory.relative_to(cache.get_cache_directory().parent))
    [parser_path], [encoder_path] = tmp_path.rglob("parser/model"), tmp_path.rglob("*.onnx")
    for path in (parser_path, encoder_path):
        os.truncate(path, 1000)
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert result.stdout == "rise\n(1, 384)\n", result.stderr


def test_changed_settings_miss_cache(store_directory):
    def count_terms(**settings):
        return len(
            Corpus.from_stories(["Sales rose fast"], ModelSettings(features="bow", **settings)).blocks["bow"].keys
        )

    assert [count_terms(ngrams=1), count_terms(ngrams=2), count_terms(ngrams=1)] == [3, 5, 3]


@pytest.mark.download
def test_only_new_stories_are_parsed_and_embedded(store_directory, monkeypatch):
    Corpus.from_stories(TEXTS[:-1], ModelSettings()).extract_features()
    computed = []

    def count_computed(store, inputs, compute):
        return cache.get_or_compute(store, inputs, lambda rows: computed.append(len(rows)) or compute(rows))

    monkeypatch.setattr(parser, "get_or_compute", count_computed)
    monkeypatch.setattr(encoder, "get_or_compute", count_computed)
    Corpus.from_stories(TEXTS, ModelSettings(features="default+frames+pos")).extract_features()
    assert computed == [1, 1]


@pytest.mark.download
def test_parses_and_vectors_do_not_depend_on_batch(tmp_path, monkeypatch):
    def process_batches(name, batches):
        monkeypatch.setattr(cache, "get_default_store_directory", lambda: tmp_path / name)
        docs = [doc.to_json() for batch in batches for doc in parser.parse_texts(batch, DEFAULT_PARSER)]
        return docs, np.vstack([encoder.embed_texts(batch, DEFAULT_ENCODER) for batch in batches]).tolist()

    assert process_batches("together", [TEXTS]) == process_batches("alone", [[text] for text in TEXTS])


def test_creating_store_deletes_expired_stores(store_directory):
    for name in ("old", "recent"):
        (store_directory / f"{name}.sqlite3").touch()
    os.utime(store_directory / "old.sqlite3", (0, 0))
    uppercase_cached(["a"], [])
    assert {path.stem for path in store_directory.iterdir()} == {"recent", "test"}


def test_pipeline_without_parser_is_rejected(store_directory):
    parser.load_blank_pipeline().to_disk(store_directory / "blank")
    with pytest.raises(cache.ModelUnavailableError, match="no parser"):
        parser.parse_texts(["News"], str(store_directory / "blank"))


def test_load_failure_is_cached_for_one_minute(monkeypatch):
    attempts = []

    @cache.CachedLoader
    def load(name):
        attempts.append(name)
        if len(attempts) == 1:
            raise cache.ModelUnavailableError("offline")
        return name.upper()

    for _ in range(2):
        with pytest.raises(cache.ModelUnavailableError, match="offline"):
            load("model")
    later = time.monotonic() + 61
    monkeypatch.setattr(cache.time, "monotonic", lambda: later)
    assert [load("model"), load("model"), len(attempts)] == ["MODEL", "MODEL", 2]


def test_vocabulary_size_is_bounded(monkeypatch):
    monkeypatch.setattr(parser, "_MAX_VOCABULARY_SIZE", 2000)
    parser.load_blank_pipeline().make_doc(" ".join(f"word{index}" for index in range(3000)))
    assert len(parser.load_blank_pipeline().vocab) < 2000


def test_onnxruntime_telemetry_is_disabled(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    code = f"from newsjury_ensemble.text.encoder import embed_texts as embed; embed(['News'], {str(tmp_path)!r})"
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "could not be fetched or loaded" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"newsjury"}

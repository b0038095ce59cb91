"""Detection of duplicate and near-duplicate texts."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Flags, Ints

_NOISE = re.compile(r"https?://\S+|^\s*rt\s+@\w+")
_WORD = re.compile(r"\w+")
_NON_WORD_TO_SPACE = bytes(code if _WORD.match(chr(code)) else ord(" ") for code in range(256))
_MIN_JACCARD = 0.7
_MIN_WORD_COUNT = 6
_BAND_COUNT, _BAND_SIZE = 12, 3
_SALTS = np.random.default_rng(0).integers(1, 2**63, _BAND_COUNT * _BAND_SIZE, dtype=np.uint64) | np.uint64(1)
# Texts with a Jaccard similarity of 0.7 share fewer of their 36 minima with probability 1/800.
_MIN_EQUAL_MINIMA = 17
_CHUNK_SIZE = 4000
Hashes = NDArray[Any]


def find_duplicate_groups(texts: Iterable[str]) -> Ints:
    """Return, for each of `texts`, the index of the first text of its group.

    Duplicates have the same words, ignoring case, punctuation, links and retweet marks. Near-duplicates share at least
    70% of their word pairs (Jaccard; candidates come from MinHash). A text only joins an earlier group, so later texts
    change nothing. A text without words forms its own group.
    """
    words, parts = map(_normalize_words, texts), []
    while chunk := list(islice(words, _CHUNK_SIZE)):
        parts.append(_compute_fingerprints(chunk))
    if not parts:
        return np.zeros(0, dtype=np.int64)
    lengths, text_hashes, sizes, pairs, bands, sketches = (np.concatenate(part) for part in zip(*parts, strict=True))
    indexes = np.arange(len(lengths))
    original = np.where(lengths > 0, _find_first_occurrences(text_hashes), indexes)
    candidates = np.flatnonzero((original == indexes) & (lengths >= _MIN_WORD_COUNT))
    links = []
    for band in bands[candidates].T:
        earlier = candidates[_find_first_occurrences(band)]
        later, earlier = candidates[earlier < candidates], earlier[earlier < candidates]
        is_close = (sketches[later] == sketches[earlier]).sum(axis=1, dtype=np.uint8) >= _MIN_EQUAL_MINIMA
        links.append(later[is_close] * len(indexes) + earlier[is_close])
    later, earlier = np.divmod(_get_unique(np.concatenate(links)), len(indexes))
    is_similar = _are_similar(pairs, sizes, later, earlier)
    groups = indexes.tolist()
    for text, other in zip(later[is_similar].tolist(), earlier[is_similar].tolist(), strict=True):
        groups[text] = min(groups[text], groups[other])
    return np.array(groups, dtype=np.int64)[original]


def _normalize_words(text: str) -> bytes:
    text = text.casefold()
    if "://" in text or "@" in text:
        text = _NOISE.sub(" ", text)
    if text.isascii():
        return text.encode().translate(_NON_WORD_TO_SPACE).strip()
    return " ".join(_WORD.findall(text)).encode()


def _compute_fingerprints(texts: list[bytes]) -> tuple[Hashes, ...]:
    """Return per text: word count, text hash, count and hashes of distinct word pairs, LSH bands, MinHash sketch."""
    split = pc.ascii_split_whitespace(pa.array(texts, pa.large_string()))
    coded = pc.dictionary_encode(split.flatten())
    codes = np.array([crc32(word.encode()) for word in coded.dictionary.to_pylist()], dtype=np.uint64)
    codes, offsets = codes[coded.indices.to_numpy()], split.offsets.to_numpy()
    # An empty text splits into one empty word, so no text has an empty range.
    starts, lengths = offsets[:-1], np.diff(offsets)
    text_indexes = np.repeat(np.arange(len(texts)), lengths)
    word_indexes = (np.arange(len(codes)) - starts[text_indexes]).astype(np.uint64)
    mixed = (codes | word_indexes << 32) * _SALTS[1]
    text_hashes = np.add.reduceat((mixed ^ mixed >> 29) * _SALTS[2], starts)
    # A text's last word starts no pair, so the preceding pair is repeated there.
    pairs = codes * _SALTS[0] ^ np.roll(codes, -1)
    pairs[offsets[1:] - 1] = pairs[np.maximum(offsets[1:] - 2, starts)]
    minima = np.stack([np.minimum.reduceat(pairs * salt, starts) for salt in _SALTS], axis=1)
    unique_pairs = _get_unique(text_indexes.astype(np.uint64) << 32 | pairs * _SALTS[1] >> 32)
    return (
        lengths * np.array([bool(text) for text in texts]),
        text_hashes,
        np.bincount((unique_pairs >> 32).astype(np.int64)),
        unique_pairs.astype(np.uint32),
        minima.reshape(-1, _BAND_COUNT, _BAND_SIZE).sum(axis=2),
        (minima >> 24).astype(np.uint8),
    )


def _get_unique(values: Hashes) -> Hashes:
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def _find_first_occurrences(values: Hashes) -> Ints:
    """Return, for each of `values`, the index of its first occurrence."""
    codes = pc.dictionary_encode(values).indices.to_numpy()
    return np.asarray(np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes])


def _are_similar(pairs: Hashes, sizes: Ints, later: Ints, earlier: Ints) -> Flags:
    starts, shared = np.cumsum(sizes) - sizes, np.zeros(len(later), dtype=np.int64)
    for start in range(0, len(later), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        texts = np.stack([later[chunk], earlier[chunk]], axis=1).ravel()
        counts = sizes[texts]
        pair_hashes = pairs[np.repeat(starts[texts] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        keys = np.sort(np.repeat(np.arange(len(texts)) // 2, counts) << 32 | pair_hashes)
        shared[chunk] = np.bincount(keys[1:][keys[1:] == keys[:-1]] >> 32, minlength=len(texts) // 2)
    return np.asarray(shared >= _MIN_JACCARD * (sizes[later] + sizes[earlier] - shared))

"""Transformer models: cached sentence embeddings from a small ONNX encoder, and access to `transformers`."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module, metadata
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from newsjury_ensemble.cache import (
    CachedLoader,
    ModelUnavailableError,
    compute_digest,
    get_cache_directory,
    get_or_compute,
)
from newsjury_ensemble.parallel import get_core_count
from newsjury_ensemble.settings.models import DEFAULT_ENCODER

_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_ADVICE = f"Check the connection, name a folder with {' and '.join(_FILES)} in --encoder, or use --features bow."
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MAX_TOKENS = 128
_SPECIAL_TOKEN_WEIGHT = 0.05
"""The pooling weight of the tokens that mark a text's start and end."""


class TokenWeighting(NamedTuple):
    """Pooling weights. `weights` returns one per character of a text, and a token gets its first character's."""

    weights: Callable[[str], NDArray[np.float32]]
    version: str


def get_encoder_version(name: str) -> str:
    """Return a hash that changes whenever the embeddings of the encoder `name` would."""
    if Path(name).is_dir():
        files = [(Path(name) / file).resolve() for file in _FILES]
        origin: object = [(file, file.stat().st_mtime_ns) for file in files if file.is_file()]
    else:
        origin = name, _REVISION if name == DEFAULT_ENCODER else _download_encoder(name).name
    return compute_digest(origin, _MAX_TOKENS, metadata.version("onnxruntime"))


def embed_texts(texts: Sequence[str], name: str, weighting: TokenWeighting | None = None) -> NDArray[np.float32]:
    """Return one unit vector for each of `texts`: the mean of its token vectors under the encoder `name`."""

    def compute_vectors(rows: list[int]) -> list[bytes]:
        with ThreadPoolExecutor(get_core_count()) as pool:
            return list(pool.map(_load_encoder(name), (texts[row] for row in rows), repeat(weighting)))

    version = compute_digest(get_encoder_version(name), weighting and weighting.version)
    vectors = get_or_compute(f"vectors-{version}", texts, compute_vectors)
    return np.stack([np.frombuffer(vector, dtype=np.float16) for vector in vectors]).astype(np.float32)


@contextmanager
def use_transformers(name: str) -> Iterator[Any]:
    """Yield the `transformers` module. Raise ModelUnavailableError if it or the model `name` cannot be loaded."""
    # Disable telemetry, and the Hub's conversion of older weights, which would download both formats.
    for variable in ("HF_HUB_DISABLE_TELEMETRY", "DISABLE_SAFETENSORS_CONVERSION"):
        os.environ.setdefault(variable, "1")
    try:
        import_module("torch")
        library = import_module("transformers")
    except ImportError as error:
        message = f"{name} needs PyTorch. Install it with: pip install 'newsjury[transformers]'."
        raise ModelUnavailableError(message) from error
    with _translate_load_errors(name, "Check its name and the connection."):
        yield library


@contextmanager
def _translate_load_errors(subject: str, advice: str) -> Iterator[None]:
    try:
        yield
    # The Hub client, onnxruntime, tokenizers and the model classes share no error type.
    except Exception as error:
        message = f"{subject} could not be fetched or loaded ({type(error).__name__}). {advice}"
        raise ModelUnavailableError(message) from error


@CachedLoader
def _load_encoder(name: str) -> Callable[[str, TokenWeighting | None], bytes]:
    # onnxruntime sends telemetry. On Linux only this variable disables it, and only before the import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    options, directory = onnxruntime.SessionOptions(), Path(name) if Path(name).is_dir() else _download_encoder(name)
    options.intra_op_num_threads = 1

    def load_files() -> tuple[onnxruntime.InferenceSession, Tokenizer]:
        session = onnxruntime.InferenceSession(directory / _FILES[0], options, providers=["CPUExecutionProvider"])
        return session, Tokenizer.from_file(str(directory / _FILES[1]))

    with _translate_load_errors(f"The sentence encoder {name}", _ADVICE):
        try:
            session, tokenizer = load_files()
        except Exception:
            if Path(name).is_dir():
                raise
            _download_again(name, revision=directory.name)
            session, tokenizer = load_files()
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    input_names = [model_input.name for model_input in session.get_inputs()]

    def encode_text(text: str, weighting: TokenWeighting | None) -> bytes:
        # One text per call: an int8 model quantises per batch, so other texts would change this vector.
        encoding = tokenizer.encode(text)
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors = session.run(None, {key: inputs[key] for key in input_names})[0][0]
        if weighting:
            weights = weighting.weights(text)
            pooling = [weights[start] if end > start else _SPECIAL_TOKEN_WEIGHT for start, end in encoding.offsets]
            vectors *= np.array(pooling)[:, None]
        mean = vectors.mean(axis=0)
        return bytes((mean / np.sqrt(np.square(mean).sum())).astype(np.float16).data)

    return encode_text


def _download_again(name: str, revision: str) -> None:
    """Replace cached files that do not load, such as those that a power cut has truncated."""
    from huggingface_hub import hf_hub_download

    for filename in _FILES:
        hf_hub_download(name, filename, revision=revision, cache_dir=get_cache_directory() / "hub", force_download=True)


@CachedLoader
def _download_encoder(name: str) -> Path:
    """Return the directory of one revision's files. The first downloaded revision stays, so vectors never mix."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision, hub_directory = _REVISION if name == DEFAULT_ENCODER else None, get_cache_directory() / "hub"
    with _translate_load_errors(f"The sentence encoder {name}", _ADVICE):
        model = try_to_load_from_cache(name, _FILES[0], hub_directory, revision)
        if not isinstance(model, str):
            model = hf_hub_download(name, _FILES[0], revision=revision, cache_dir=hub_directory)
        directory = Path(model).parents[1]
        hf_hub_download(name, _FILES[1], revision=directory.name, cache_dir=hub_directory)
    return directory

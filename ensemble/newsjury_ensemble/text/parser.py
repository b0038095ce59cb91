"""spaCy tokenization and parsing, cached by text. The default pipeline is downloaded on first use."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock

from newsjury_ensemble.cache import (
    CachedLoader,
    ModelUnavailableError,
    compute_digest,
    get_cache_directory,
    get_or_compute,
)
from newsjury_ensemble.settings.models import DEFAULT_PARSER

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

_VERSION = "3.8.0"
_ARCHIVE = f"noarch/spacy-model-{DEFAULT_PARSER}-{_VERSION}-pyhd8ed1ab_0.conda"
_SHA256 = "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121"
_DOWNLOAD_TIMEOUT_SECONDS = 300
_MAX_VOCABULARY_SIZE = 200_000
# The token attributes that families use, by the name of the `Doc` argument that takes them.
_TOKEN_ATTRIBUTES: dict[str, Callable[["Token"], object]] = {
    "words": lambda token: token.text,
    "spaces": lambda token: bool(token.whitespace_),
    "tags": lambda token: token.tag_,
    "pos": lambda token: token.pos_,
    "lemmas": lambda token: token.lemma_,
    "heads": lambda token: token.head.i,
    "deps": lambda token: token.dep_,
    "ents": lambda token: f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else "O",
}


def load_blank_pipeline() -> "Language":
    """Return an English pipeline that only tokenizes, and needs no model."""
    return load_parser("")


def load_parser(name: str) -> "Language":
    """Return the cached spaCy pipeline `name`, reloaded if its vocabulary exceeds `_MAX_VOCABULARY_SIZE`."""
    # A vocabulary retains every word that it has seen, and a live worker never restarts.
    if len(_load_pipeline(name).vocab) > _MAX_VOCABULARY_SIZE:
        _load_pipeline.models.pop(name, None)
    return _load_pipeline(name)


def get_parser_version(name: str) -> str:
    """Return a hash that changes with the parses of `name`. Loads nothing, so a warm cache needs no spaCy."""
    if (meta := Path(name) / "meta.json").is_file():
        return compute_digest(meta.resolve(), meta.read_bytes(), meta.stat().st_mtime_ns)
    try:
        return compute_digest(name, metadata.version(name))
    except (metadata.PackageNotFoundError, ValueError):
        return compute_digest(name, _VERSION)


def parse_texts(texts: Sequence[str], name: str, entities: bool = False) -> list["Doc"]:
    """Return `texts` with tags, lemmas and dependencies, or if `entities` with only named entities, which few need."""
    from spacy.tokens import Doc

    def compute_parses(rows: list[int]) -> Iterator[bytes]:
        pipeline = load_parser(name)
        if (component := "ner" if entities else "parser") not in pipeline.pipe_names:
            message = f"The spaCy pipeline {name} has no {component} component. Name another with --parser."
            raise ModelUnavailableError(message)
        disabled = [step for step in pipeline.pipe_names if (step == "ner") != entities]
        if entities and _has_ner_listener(pipeline):
            disabled = []
        return map(_serialize_doc, pipeline.pipe((texts[row] for row in rows), disable=disabled, batch_size=64))

    version = compute_digest(get_parser_version(name), metadata.version("spacy"), *_TOKEN_ATTRIBUTES)
    vocabulary = load_blank_pipeline().vocab
    serialized = get_or_compute(f"{'entities' if entities else 'parses'}-{version}", texts, compute_parses)
    return [Doc(vocabulary, **json.loads(data)) for data in serialized]


def _serialize_doc(doc: "Doc") -> bytes:
    """Return `doc` as JSON. A DocBin would scan all installed packages' entry points on every write and read."""
    tokens = list(doc)
    columns = {name: list(map(getter, tokens)) for name, getter in _TOKEN_ATTRIBUTES.items()}
    return json.dumps(columns, separators=(",", ":")).encode()


def _has_ner_listener(pipeline: "Language") -> bool:
    """Return whether the entity recogniser depends on another component's vectors."""
    return any("ner" in getattr(step, "listening_components", ()) for _, step in pipeline.pipeline)


@CachedLoader
def _load_pipeline(name: str) -> "Language":
    import spacy

    try:
        if name == DEFAULT_PARSER and not spacy.util.is_package(name):
            pipeline = _load_default_pipeline()
        else:
            pipeline = spacy.load(name) if name else spacy.blank("en")
    # Downloading and loading raise errors of many unrelated types.
    except Exception as error:
        raise ModelUnavailableError(
            f"The spaCy pipeline {name} could not be fetched or loaded ({str(error).partition('. ')[0][:200]}). Check "
            "the connection, name an installed pipeline or a folder with --parser, or use --features bow."
        ) from error
    if isinstance(pipeline.tokenizer, spacy.tokenizer.Tokenizer):
        # The default tokenizer cache holds 10,000 words, and every other word runs through all rules again.
        pipeline.tokenizer.max_cache_size = _MAX_VOCABULARY_SIZE
    return pipeline


def _load_default_pipeline() -> "Language":
    """Load the downloaded pipeline. If its files are damaged, download them again."""
    import spacy

    directory = _download_pipeline()
    try:
        return spacy.load(directory)
    except Exception:
        return spacy.load(_download_pipeline(force=True))


def _download_pipeline(force: bool = False) -> Path:
    directory = get_cache_directory() / f"{DEFAULT_PARSER}-{_VERSION}"
    if directory.exists() and not force:
        return directory
    from rattler import Channel, Client
    from rattler.networking import RetryMiddleware
    from rattler.package_streaming import download_and_extract

    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"), TemporaryDirectory(dir=get_cache_directory()) as temp_directory:
        if force or not directory.exists():
            url = Channel("conda-forge").base_url + _ARCHIVE
            client = Client([RetryMiddleware()])
            download = download_and_extract(client, url, Path(temp_directory), bytes.fromhex(_SHA256))
            # On a thread of its own, because a notebook's thread already runs an event loop.
            with ThreadPoolExecutor(1) as thread:
                checksum, _ = thread.submit(asyncio.run, asyncio.wait_for(download, _DOWNLOAD_TIMEOUT_SECONDS)).result()
            if checksum.hex() != _SHA256:
                raise OSError("the download does not have the expected checksum")
            if directory.exists():
                directory.rename(Path(temp_directory, "damaged"))
            # Renamed last, so that no other process sees half a pipeline.
            (Path(temp_directory) / "site-packages" / DEFAULT_PARSER / directory.name).rename(directory)
    return directory

"""Reproducibility bundles: a ZIP file of the data, settings, seeds and versions of a `backtest`."""

import io
import json
import platform
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.evidence.reading import KINDS
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.reading import ReadSettings

MAX_MEMBER_BYTES = 2 << 30
_MANIFEST = "manifest.json"
_LIBRARIES = {"newsjury", "numpy", "pandas", "scipy", "scikit-learn", "statsmodels", "numba", "networkx"}
_LIBRARIES |= {"spacy", "onnxruntime", "torch", "transformers", "exchange-calendars"}


def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed libraries that affect results."""
    installed = {distribution.name.lower().replace("_", "-"): distribution.version for distribution in distributions()}
    versions = {name: installed[name] for name in sorted(_LIBRARIES & set(installed))}
    return {"python": platform.python_version(), **versions}


def write_bundle(
    file: str | Path | BinaryIO,
    sources: Mapping[str, tables.Source | None],
    settings: Settings,
    leaderboard: pd.DataFrame | None = None,
) -> None:
    """Write a bundle to `file`, from which `backtest` reproduces the same results.

    `sources` maps each table kind to the input of `backtest`; the tables are stored cleaned, with all `settings`.
    `leaderboard` is included for comparison. Raises `InputError` while a test period is sealed.
    """
    if settings.sealed:
        raise InputError("The export holds every outcome, and the test period is sealed. Unseal it first.")
    frames = {
        kind: tables.read(kind, source, settings).drop(columns="line")
        for kind in KINDS
        if (source := sources.get(kind)) is not None
    }
    if leaderboard is not None:
        frames["leaderboard"] = leaderboard
    # The stored tables are already normalized: the original read options would, for example, shift bar stamps twice.
    stored_settings = settings.model_dump(mode="json", exclude=set(ReadSettings.model_fields))
    stored_settings |= {"stamped": "end", "voter_case": "keep", "decimal": "point"}
    with open_atomic(file) as output_file, zipfile.ZipFile(output_file, "w") as archive:
        archive.writestr(
            _make_zip_info(_MANIFEST), json.dumps({"settings": stored_settings, "versions": get_versions()}, indent=2)
        )
        for kind, frame in frames.items():
            if len(frame):
                with archive.open(_make_zip_info(f"{kind}.csv"), "w", force_zip64=True) as member:
                    member.writelines(tables.write([frame]))


def _make_zip_info(name: str) -> zipfile.ZipInfo:
    """Return a member header with a fixed date, so that equal inputs give equal bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    return member


def read_bundle(file: str | Path | BinaryIO) -> dict[str, Any]:
    """Return the keyword arguments for `backtest` from the bundle `file`.

    Warns if installed library versions differ from the bundle's. Raises `InputError` if `file` is not a bundle.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            if any(member.file_size > MAX_MEMBER_BYTES for member in archive.infolist()):
                raise OSError(f"it holds a file of over {MAX_MEMBER_BYTES >> 30} GB")
            manifest = json.loads(archive.read(_MANIFEST))
            arguments, bundle_versions = dict(manifest["settings"]), dict(manifest["versions"])
            for kind in KINDS:
                arguments[kind] = None
                if f"{kind}.csv" in archive.namelist():
                    arguments[kind] = io.BytesIO(archive.read(f"{kind}.csv"))
                    arguments[kind].name = f"{kind}.csv"
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
        raise InputError(f"This is not a bundle that newsjury exported: {error}.") from None
    installed_versions = get_versions()
    if changed := [
        f"{name} {version}" for name, version in bundle_versions.items() if installed_versions.get(name) != version
    ]:
        warnings.warn(f"The bundle was made with {', '.join(changed)}, so figures may differ.", stacklevel=2)
    return arguments

"""Version-stamped pickle files for fitted objects. An upgrade invalidates them."""

import pickle
import zlib
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import BinaryIO, ClassVar, Self

import joblib
import pyarrow as pa

from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.cache import compute_digest
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.text.batch import get_code_version


class StaleModels(InputError):
    """The saved models were made by other versions, or their file is damaged. Train again."""


@cache
def get_versions() -> dict[str, str]:
    """Return the source hash and the library versions that saved models depend on."""
    # The whole library, since the pickles also hold its settings, evidence, targets and durations.
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = compute_digest(get_code_version(), *(path.read_bytes() for path in sources))
    return {"code": code} | {name: metadata.version(name) for name in ("scikit-learn", "numpy", "scipy", "pandas")}


class VersionedPickleMixin:
    """Adds `save` and `load`, with a version stamp and a checksum."""

    FILE_NAME: ClassVar[str]
    """The name under which the site stores an instance."""

    def save(self, file: str | Path | BinaryIO) -> None:
        """Write this object to `file`, a path or a binary file. A path is replaced atomically."""
        # Pickled separately from the stamp, so that the stamp is readable even if the classes have changed.
        buffer = pa.BufferOutputStream()
        with pa.CompressedOutputStream(buffer, "zstd") as stream:
            pickle.dump(self, stream, protocol=4)
        content = buffer.getvalue().to_pybytes()
        with open_atomic(file) as output_file:
            joblib.dump((get_versions() | {"crc32": zlib.crc32(content)}, content), output_file)

    @classmethod
    def load(cls, file: str | Path | BinaryIO) -> Self:
        """Return the object that `save` wrote to `file`. Raise StaleModels if it is damaged or from another version.

        Unpickling runs code, so never load an untrusted file.
        """
        try:
            stamp, content = joblib.load(file)
            changed = [name for name, version in get_versions().items() if stamp.get(name) != version]
        except OSError:
            raise
        # Unpickling damaged bytes can raise almost any exception.
        except Exception as error:
            raise StaleModels(f"The file of these models is damaged ({error!r}). Train them again.") from None
        if changed:
            raise StaleModels(f"These models were saved before an upgrade ({', '.join(changed)}). Train them again.")
        if stamp.get("crc32") != zlib.crc32(content):
            raise StaleModels("The file of these models is damaged (checksum mismatch). Train them again.")
        instance: Self = pickle.loads(pa.CompressedInputStream(pa.BufferReader(content), "zstd").read())
        return instance

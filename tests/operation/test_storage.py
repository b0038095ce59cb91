import io
import random

import pytest
from django.core.files.base import ContentFile, File

from newsjury.operation import database_storage
from newsjury.operation.disk_storage import DiskStorage
from newsjury.operation.models import Chunk


@pytest.fixture
def storage(db, monkeypatch):
    monkeypatch.setattr(database_storage, "CHUNK_SIZE", 64)
    return database_storage.DatabaseStorage()


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
def test_stored_file_reads_and_seeks_like_bytes_io(storage, size):
    rng = random.Random(size)
    expected_file = io.BytesIO(rng.randbytes(size))
    with storage.open(storage.save("a/b", File(expected_file))) as stored_file:
        assert (stored_file.size, stored_file.read()) == (size, expected_file.getvalue())
        for _ in range(60):
            offset, whence = rng.choice([(rng.randint(0, size + 9), 0), (3, 1), (-rng.randint(0, size), 2)])
            count = rng.randint(0, 200)
            assert (stored_file.seek(offset, whence), stored_file.read(count)) == (
                expected_file.seek(offset, whence),
                expected_file.read(count),
            )


def test_directories_are_listed_and_names_are_not_overwritten(storage):
    for name in ("p/1/x", "p/1/deep/y", "p/10/x", "p_1/x", "top"):
        storage.save(name, ContentFile(name))
    assert (storage.listdir(""), storage.listdir("p/1")) == ((["p", "p_1"], ["top"]), (["deep"], ["x"]))
    assert storage.save("top", ContentFile("second")) != "top"
    assert storage.open("top").read() == b"top"


def test_failed_write_rolls_back_and_reading_deleted_file_raises(storage):
    class FailingSource(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 100:
                raise OSError("cut off")
            return super().read(size)

    with pytest.raises(OSError, match="cut off"):
        storage.save("x", File(FailingSource(bytes(500))))
    assert not storage.exists("x")
    open_file = storage.open(storage.save("x", ContentFile(bytes(500))))
    storage.delete("x")
    with pytest.raises(FileNotFoundError):
        open_file.read()
    assert not Chunk.objects.exists()


def test_disk_storage_never_shows_partial_file(tmp_path):
    storage, listings = DiskStorage(location=tmp_path), []

    class FailingSource(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                listings.append(storage.listdir(""))
                raise OSError("No space left on device")
            return super().read(size)

    with pytest.raises(OSError, match="No space"):
        storage.save("bundle.zip", File(FailingSource(bytes(2**17))))
    assert (listings, [path for path in tmp_path.rglob("*") if path.is_file()]) == ([([], [])], [])

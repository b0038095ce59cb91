import io

import pytest

from newsjury_ensemble import tables
from newsjury_ensemble.settings import Settings


@pytest.fixture(scope="session")
def read_all():
    """Read text, bytes or a frame as the file `in.csv`."""

    def read_content(kind, content, name="in.csv", story_ids=None, **settings):
        content = content.encode() if isinstance(content, str) else content
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        return tables.read_all(kind, source, Settings(**settings), name=name, story_ids=story_ids)

    return read_content


@pytest.fixture(scope="session")
def read_table(read_all):
    return lambda kind, content, **settings: read_all(kind, content, **settings).tables[kind]


@pytest.fixture(scope="session")
def to_iso():
    return lambda column: [timestamp.tz_convert(None).isoformat() for timestamp in column]

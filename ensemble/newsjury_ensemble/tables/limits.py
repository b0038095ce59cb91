"""Size limits of input files."""

MAX_FILE_BYTES = 1024**3
MAX_UNPACKED_BYTES = 1024**3
MAX_DOCUMENT_BYTES = 512 * 1024**2
"""For JSON and workbooks, which are parsed whole."""
MAX_FEED_BYTES = 20 * 1024**2
MAX_WORKBOOK_CELLS = 40_000_000
MAX_ARCHIVE_MEMBERS = 10_000
MAX_COLUMNS = 5_000
MAX_FIELD_LENGTH = 1_000_000
MAX_NAME_LENGTH = 255
"""Ids, symbols, voters and groups."""
MAX_SYMBOLS_PER_STORY = 200
MAX_DEPTH = 32
MAX_BAD_ROWS = 100_000
"""The number of invalid rows that can be skipped."""
MAX_METADATA_COLUMNS = 200
MAX_EXPANSION_BYTES = 256 * 1024**2
"""The bytes that copies of rows may add, as when a story with several symbols becomes one for each."""
MAX_EXPANSION_RATIO = 4
"""In a large file they may add this many times its size instead, up to `MAX_UNPACKED_BYTES`."""
MAX_TOPICS_PER_STORY = 100
MAX_TOPICS = 50_000

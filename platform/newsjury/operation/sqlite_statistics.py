"""Fixed statistics that tell SQLite's query planner that one project may hold nearly all of a table."""

from django.db import connection, transaction

# Without statistics it expects ten rows a project, and so reads all of a project's votes to find one voter's.
# Those of ANALYZE would go stale as the tables grow, and change the plans behind a vote from one site to the next.
_EXPECTED_STATISTICS_SQL = """
SELECT tables.name, list.name,
    CASE (SELECT COUNT(*) FROM pragma_index_info(list.name)) WHEN 1 THEN '2000000 100000' ELSE '2000000 100000 1' END
FROM sqlite_master tables, pragma_index_list(tables.name) list, pragma_index_info(list.name) columns
WHERE tables.name IN ('annotation_story', 'annotation_vote', 'annotation_outcome')
    AND columns.seqno = 0 AND columns.name = 'project_id' AND NOT list.partial
"""


def write_planner_statistics() -> None:
    """Write the fixed statistics if any is missing: SQLite drops them whenever their index is recreated."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        has_statistics_table = cursor.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'").fetchall()
        missing_rows_sql = f"{_EXPECTED_STATISTICS_SQL} EXCEPT SELECT * FROM sqlite_stat1"
        if has_statistics_table and not cursor.execute(missing_rows_sql).fetchall():
            return
        with transaction.atomic():
            # The first ANALYZE creates the statistics table, and the second reloads it.
            cursor.execute("ANALYZE sqlite_master")
            cursor.execute("DELETE FROM sqlite_stat1")
            cursor.execute(f"INSERT INTO sqlite_stat1 {_EXPECTED_STATISTICS_SQL}")
            cursor.execute("ANALYZE sqlite_master")

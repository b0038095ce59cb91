"""Read-only queries of a live project."""

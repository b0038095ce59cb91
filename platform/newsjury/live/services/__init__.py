"""The writes to a live project's ledger: closing, resolving and scoring."""

"""The Prolific integration: study links, worker accounts and submission matching."""

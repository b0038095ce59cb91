"""Names reserved for computed voters, which no person or program may use."""

COMPUTED_VOTERS = frozenset({"majority", "best-crowd", "dawid-skene", "ew", "ew-humans", "ew-machines", "jury"})
RESERVED_PREFIXES = ("group:", "model:")
BEFORE_CUTOFF_SUFFIX = " (before cutoff)"
"""Marks the voter that holds a language model's votes on returns that it may remember."""


def is_computed_voter(voter: str) -> bool:
    """Return whether the name `voter` is reserved, ignoring case and surrounding whitespace."""
    name = voter.strip().casefold()
    return name in COMPUTED_VOTERS or name.startswith(RESERVED_PREFIXES)


def is_before_cutoff(voter: str) -> bool:
    """Return whether `voter` names a language model's votes on stories from before its knowledge cutoff."""
    return voter.endswith(BEFORE_CUTOFF_SUFFIX)

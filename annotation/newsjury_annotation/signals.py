"""Signals for the apps above this one, which it cannot import."""

from django.dispatch import Signal

label_replaced = Signal()
"""Sent with `project`, and the `old` and `new` name, in the transaction that renames or merges a label."""
voter_renamed = Signal()
"""Sent with `project`, and the `old` and `new` name, in the transaction that anonymises a voter."""
voter_anonymised = Signal()
"""Sent with `project` after a voter is anonymised, so that results that contain the name can be recomputed."""

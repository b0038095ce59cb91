"""Adaptive vote collection: how many votes a story needs, from which group, and what that saves.

The planner, which replays a pilot, is in `newsjury_ensemble.routing.planner`.
"""

from newsjury_ensemble.stopping import Audit, Request, Router, Savings

__all__ = ["Audit", "Request", "Router", "Savings"]

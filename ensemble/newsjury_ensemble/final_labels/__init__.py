"""Final labels: the best estimate of each story's label from all current data. They are never scored as forecasts."""

from newsjury_ensemble.final_labels.table import build_labels

__all__ = ["build_labels"]

"""Metrics, confidence intervals and significance tests for every voter's predictions."""

"""Trainings, their stored artifacts, and predictions from their models."""

"""The jobs that run the training pipeline on a project."""

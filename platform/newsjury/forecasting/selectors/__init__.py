"""Read-only queries about trainings and their stored votes."""

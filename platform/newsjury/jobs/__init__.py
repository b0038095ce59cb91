"""Background jobs. The `Job` row holds all state, and a Celery message only notifies a worker."""

"""The periodic tasks and jobs of live projects."""

"""Creating, configuring and deleting projects, and each project's overview page."""

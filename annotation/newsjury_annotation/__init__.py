"""A Django app for users, projects, stories, prices, outcomes, batches, votes and annotator quality."""

"""Language models as voters in a project: versions, trials, runs and votes on arrival."""

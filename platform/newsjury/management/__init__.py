"""The `newsjury` commands, and the code that they share."""

"""The results pages: leaderboards, the study, explanations, the seal and the report."""

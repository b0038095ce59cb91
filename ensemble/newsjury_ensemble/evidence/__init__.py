"""The inputs of all forecasts, on one timeline of stories. The rules about time are applied here."""

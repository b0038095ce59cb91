"""Live forecasts and routing."""

"""The Django site: settings, command line, jobs, training, live forecasts and analysis pages."""

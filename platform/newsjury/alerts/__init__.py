"""Webhooks and mails about a live project's forecasts, outcomes and failures."""

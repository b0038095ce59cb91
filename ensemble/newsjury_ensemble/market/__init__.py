"""Prices, trading calendars, and the returns that become outcomes."""

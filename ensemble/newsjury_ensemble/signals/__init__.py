"""A voter's answers as a trading signal: its statistics, a long-short portfolio, and a table by date and asset."""

"""The job entry points and the periodic task of imports."""

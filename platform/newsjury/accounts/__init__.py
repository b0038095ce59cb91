"""Sign-in, passwords and the first admin's setup."""

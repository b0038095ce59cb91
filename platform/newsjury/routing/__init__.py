"""Request votes only while the jury is uncertain."""

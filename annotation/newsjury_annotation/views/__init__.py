"""Views for annotators and project admins."""

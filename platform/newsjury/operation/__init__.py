"""Operating an installation: database backends, upgrades, backups and the status page."""

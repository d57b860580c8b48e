"""What the site has spent, kept through crashes and restored backups."""

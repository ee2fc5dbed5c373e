"""Making weights 2:4."""

"""From users' data files to batches of tokens."""

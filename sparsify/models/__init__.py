"""Checkpoints and the architecture table."""

"""Finds, builds and loads the compiled libraries. It needs only the standard library."""

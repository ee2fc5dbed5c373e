"""Puts Q/DQ into a graph, and reads it back."""

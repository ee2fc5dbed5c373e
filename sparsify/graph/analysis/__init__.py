"""Reads a graph and changes nothing: its weights, names, inputs and blocks."""

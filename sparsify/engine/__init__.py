"""Builds an engine from an ONNX file, and measures it."""

"""ONNX files on disk."""

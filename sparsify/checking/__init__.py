"""Whether a checkpoint or an ONNX file is 2:4."""

"""From a checkpoint to a gated ONNX file."""

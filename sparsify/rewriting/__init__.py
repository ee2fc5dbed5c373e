"""From any ONNX graph to one in which TensorRT can select sparse tactics."""

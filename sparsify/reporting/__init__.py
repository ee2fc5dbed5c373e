"""From TensorRT's saved output to a verdict for each layer."""

"""What the calibrated methods learn from data. It all comes from hooks on the model's own forward pass."""

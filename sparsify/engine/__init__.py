"""The back ends that build engines."""

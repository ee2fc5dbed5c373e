"""The 2:4 pattern, shapes, manifests, outputs and errors."""

"""One rewrite a file. Each changes a graph in place."""

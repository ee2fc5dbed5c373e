"""One rewrite a file. Each takes an Editor, and changes its graph in place."""

"""The work: typed settings and paths in, files out."""

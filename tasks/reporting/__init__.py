"""Results as figures, HTML and Markdown."""

"""The HTML report and the result tables of the docs, from the same rows."""

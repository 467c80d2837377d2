"""SIVF: measures of a graph, and verdicts on runs."""

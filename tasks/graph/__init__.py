"""Data, training, scoring and prediction for SRCG."""

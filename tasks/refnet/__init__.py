"""Training, scoring and prediction for RefNet."""

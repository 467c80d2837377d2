"""The MLflow mirror of the results on disk."""

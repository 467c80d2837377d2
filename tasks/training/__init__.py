"""What every training run shares: identity, resume and the model folder."""

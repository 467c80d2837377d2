"""RefNet: the transformer over thought tokens."""

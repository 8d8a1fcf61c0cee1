"""A decision for each event, and where the checkpoints fall."""

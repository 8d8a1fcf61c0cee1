"""Recoveries as jobs: queued, run batch by batch, checkpointed and resumed."""

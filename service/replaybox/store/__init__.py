"""Uploads, job records and checkpoints. docs/store.md gives the invariants and the formats."""

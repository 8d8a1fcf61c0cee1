"""Restore points: the steps after which work was gone."""

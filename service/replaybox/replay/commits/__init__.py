"""Gives commits their original ids."""

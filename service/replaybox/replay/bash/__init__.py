"""Reproduces one command."""

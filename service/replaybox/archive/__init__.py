"""Keeps logs past their deletion, and answers questions about them."""

"""Runs fetched programs in place of stand-ins. `offers` says how to add a kind of them."""

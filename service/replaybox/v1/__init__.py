"""Stubs of the public API, generated from protos/ by protos/generate.sh."""

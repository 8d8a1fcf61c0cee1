"""The user's machine, for the client and the front ends alike. Not public."""

"""Sessions in words and as documents, for the client and the front ends alike. Not public."""

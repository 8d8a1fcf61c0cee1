"""Git's objects and output, as data."""

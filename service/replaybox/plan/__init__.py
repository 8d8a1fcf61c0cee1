"""A decision for each event, and what a command that was not run could have changed."""

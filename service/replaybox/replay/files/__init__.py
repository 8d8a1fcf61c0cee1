"""The tree, and what is known of each file. `record` states the rules."""

"""Runs recoveries on many machines, through Temporal. Imported only where one is configured."""

"""Apply events, check them against evidence, prove commits and give verdicts."""

"""Values and protocols that every layer shares. Imports nothing else from replaybox."""

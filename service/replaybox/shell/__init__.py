"""What a command line says, and what it may write."""

"""PID 1 of a sandbox: writes files, runs commands and reports what they changed."""

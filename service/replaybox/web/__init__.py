"""The dashboard and its JSON API, which only read, and the loopback server that MCP shares."""

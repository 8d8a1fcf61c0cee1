"""The dashboard. It reaches everything through the client, and changes nothing."""

"""OpenIGTLink messages and connections."""

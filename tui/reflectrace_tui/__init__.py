"""The terminal UI. Nothing in it is public API."""

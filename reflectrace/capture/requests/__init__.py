"""Model requests as steps."""

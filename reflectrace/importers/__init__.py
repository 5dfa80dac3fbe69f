"""Files from elsewhere, read into steps."""

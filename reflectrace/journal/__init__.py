"""The files that an agent appends its steps to. Nothing here opens the database."""

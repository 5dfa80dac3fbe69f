"""The command line: one module a command, with its heavy imports inside it."""

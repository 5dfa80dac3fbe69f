"""The loop inside one conversation: an agent edits, runs a check and edits again. See docs/coding-agents.md."""

"""A document of sentences, tables and charts, and its forms: terminal, Markdown and HTML."""

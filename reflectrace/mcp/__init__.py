"""The MCP server, over the same functions as the commands. It is the only importer of the SDK."""

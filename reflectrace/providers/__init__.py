"""Model APIs: their requests, replies, streams, tokens and prices. There is a module for each API."""

"""Rich renderables, shared by the command line and the UI. Trace text is never markup here."""

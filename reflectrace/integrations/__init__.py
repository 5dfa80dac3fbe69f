"""Record a program that has no decorators: what `reflectrace run` and `rt.instrument` set up."""

"""The attribute names of other instrumentations, one module for each."""

"""Find the loop in model requests that nobody has marked. docs/inference.md has the rules."""

"""Model requests: seeing them go by, reading their tokens, and pricing them."""

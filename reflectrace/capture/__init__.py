"""What runs inside the agent's process: the decorators, and the capture of model requests."""

"""A module for each agent framework. It gives the structure: runs, nodes, tools and validators."""

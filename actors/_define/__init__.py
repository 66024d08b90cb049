"""What users define or implement: tools, agents, policies, models and journals. It may import the core."""

"""What the agent knew and why, and whether the log can be trusted. Nothing here writes to it."""

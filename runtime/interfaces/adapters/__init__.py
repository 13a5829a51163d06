"""Memory for agent frameworks: one module for each, over a core that knows none of them."""

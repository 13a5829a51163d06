"""Ways in other than the async API: each is a thin layer over it."""

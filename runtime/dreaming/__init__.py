"""The dreamer: a region of memories in, fewer and better ones out."""

"""The writer: one ended session in, new memories out."""

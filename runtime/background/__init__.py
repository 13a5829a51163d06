"""Work that nobody waits for: vectors, the writer, dreams and upkeep, and when each runs."""

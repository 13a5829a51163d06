"""What is true now: bank state, lineage, anchors and indexes, all rebuilt from the log."""

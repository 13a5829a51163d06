"""What happened: event types, the hash chain and the backends that store the log."""

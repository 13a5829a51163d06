"""What every operation stands on: open banks, their journals and the shared services."""

"""The boundary: what callers give us is checked, masked and turned into episodes here."""

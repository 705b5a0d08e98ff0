"""What each command does, with no printing: read, prepare, fit, write."""

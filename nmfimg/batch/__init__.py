"""Many inputs: finding them, the loop over them, and the pools that do the work."""

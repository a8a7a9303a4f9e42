"""Event streams: the type, the simulator and the representations."""

"""The signals, each of which looks for one kind of oddness. See `base.Signal` for how to write one."""

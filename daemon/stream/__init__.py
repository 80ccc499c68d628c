"""One named stream in the daemon: its durable state, and the tasks that feed it and publish from it."""

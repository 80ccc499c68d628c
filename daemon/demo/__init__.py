"""`offbeat demo`: the real daemon, an embedded broker, and a made-up shop."""

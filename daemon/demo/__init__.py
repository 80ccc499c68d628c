"""`offbeat demo` runs the real daemon on an embedded broker, with a made-up shop."""

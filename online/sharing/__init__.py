"""One stream on several engines: each judges its own keys, by what all of them have learned."""

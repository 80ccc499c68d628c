"""Open sessions: their table, their states, the stream clock, and the timers that end them."""

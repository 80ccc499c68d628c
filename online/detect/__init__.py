"""The detector: one compiled loop that takes events through the sessions and the signals."""

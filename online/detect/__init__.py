"""From events to verdicts: signals, their calibration, and what to learn and tell."""

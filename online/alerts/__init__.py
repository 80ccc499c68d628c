"""From scores to what people are told: calibration, the change test, findings, policy, incidents and wording."""

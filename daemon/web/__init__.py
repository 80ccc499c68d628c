"""The daemon's HTTP side: health, metrics and control."""

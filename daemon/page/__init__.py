"""This package makes the web page, live from the daemon or as one file from `replay --report`."""

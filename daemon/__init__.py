"""The command line and the daemon: inputs, readers, outputs, workers and the page."""

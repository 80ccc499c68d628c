"""The error that a publisher gets from any kind of broker."""


class Undelivered(Exception):
    """The broker refused a message. It may take it later."""

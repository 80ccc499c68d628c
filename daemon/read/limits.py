"""The bounds on input. Whatever passes one is refused, and costs nothing else."""

MAX_BYTES = 32 << 20
"""The size of a message, and of one line or record in a file."""
MAX_RATIO = 200
"""How many times its own size a gzipped message may hold."""
MAX_NESTING = 100
"""The depth of objects and arrays in one record."""
MAX_NAME = 1024
"""The characters in a key, a symbol or an id."""
MAX_STATES = 200_000
"""How many properties of devices are remembered, to tell which have changed. The stalest is forgotten."""
MAX_REPEATS = 100
"""How many events one note of syslog's, such as `message repeated 5000 times`, can stand for."""
MAX_ALL_REPEATS = 200_000
"""How many such events one message, or one block of a file, can give. After that, each note gives one."""
MAX_JOINED_LINES = 1000
"""How many lines one of Telegraf's string fields may span."""
MANY_SYMBOLS = 10_000
"""An alphabet that reaches this size draws a warning, well before it is full."""


def too_large(what: str) -> str:
    return f"the {what} is larger than {MAX_BYTES >> 20} MiB"

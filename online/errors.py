"""The errors that a user can put right. The command line prints them as one line, without a traceback."""


class OffbeatError(Exception):
    """Base of all three kinds."""


class InputError(OffbeatError, ValueError):
    """Events, strings or a model file that cannot be used as given."""


class SettingError(OffbeatError, ValueError):
    """An option or a configuration key that is unknown or out of range."""


class StateError(OffbeatError):
    """A state folder that is damaged, in use, or written by a newer release."""

"""Runs `offbeat` with a fault planted in it: `python -m tests.daemon.sabotage TARGET WHEN run ...`.

Once it has applied a message, the process kills itself `before` or `after` the next call of the function TARGET. If
WHEN is `poison`, it does so at any call whose arguments hold that word.
"""

import os
import signal
import sys
from pkgutil import resolve_name

from offbeat.daemon.cli import main
from offbeat.daemon.stream.runner import Stream

target, when = sys.argv.pop(1), sys.argv.pop(1)
home, _, name = target.rpartition(".")
sound, take, started = getattr(resolve_name(home), name), Stream.deliver, []


async def taking(stream, source, group):
    await take(stream, source, group)
    started.extend(group.messages[:1])


def fatal(*arguments, **options):
    is_due = bool(started)
    if (when == "before" and is_due) or (when == "poison" and "poison" in repr(arguments[1:])):
        os.kill(os.getpid(), signal.SIGKILL)
    result = sound(*arguments, **options)
    if when == "after" and is_due:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


Stream.deliver = taking
setattr(resolve_name(home), name, fatal)
main()

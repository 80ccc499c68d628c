"""What an engine has to tell, as plain data. One engine tells its own `Alerting`, and a worker tells worker 0's."""

from typing import Protocol, TypeAlias

from msgspec import Struct

from offbeat.online.alerts.finding import Finding, Moment
from offbeat.online.records import Output


class Found(Struct, tag="found"):
    """A finding that counts towards an incident. If it has evidence, it has an alert of its own too."""

    finding: Finding


class Adopted(Struct, tag="adopted"):
    """A finding's cause is normal from now on."""

    finding: Finding
    share: float


class Accepted(Struct, tag="accepted"):
    """A person has said that a cause is normal."""

    cause: str


class SilenceOver(Struct, tag="silence-over"):
    """A key that was reported silent has spoken, or is no longer awaited."""

    key: str


class Lull(Struct, tag="lull"):
    """The whole stream has been silent for this long or, with None, is no longer."""

    seconds: float | None


class InputEnded(Struct, tag="input-ended"):
    """A file has been read to its end."""


Notice: TypeAlias = Found | Adopted | Accepted | SilenceOver | Lull | InputEnded


class Listener(Protocol):
    """Takes an engine's notices, and puts what people should hear into `out`."""

    @property
    def due(self) -> float:
        """The stream clock at which it wants to be told that time has passed."""

    def tell(self, notice: Notice | None, moment: Moment, out: Output) -> None:
        """With no notice, only time has passed."""

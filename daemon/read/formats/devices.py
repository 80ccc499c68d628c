"""Devices that report by topic: zigbee2mqtt, Home Assistant's statestream, and Sparkplug."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from offbeat.daemon.read.block import Block, Decoder, Needs, Table
from offbeat.daemon.read.formats.fields import table_of
from offbeat.daemon.read.formats.json import document
from offbeat.daemon.read.limits import MAX_NAME, MAX_STATES
from offbeat.online.spans import as_text

_is_reading = re.compile(r"[-+]?\.?\d[\d.,:eETZ+ -]*|[-+]?(?:nan|inf)").fullmatch
"""Numbers and timestamps are measurements, which never stop changing."""
_MOMENTARY = {"button": "pressed", "input_button": "pressed", "event": "fired", "scene": "activated", "tag": "scanned"}
"""Home Assistant's domains whose state is the time at which something last happened, and a word for that."""


class Devices(Decoder):
    """The base of decoders that read each message by its topic."""

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self.states: OrderedDict[tuple[str, str], str] = OrderedDict()
        """The last value of each device's each property, the stalest first."""

    def records(self, levels: list[str], payload: bytes) -> Iterable[dict[str, Any]]:
        """Raises ValueError, with a message for the user, before any change of state."""
        raise NotImplementedError

    def decode(self, block: Block) -> Table:
        offsets, records = [], []
        for offset, topic, payload in block.messages():
            try:
                for record in self.records(topic.split("/"), payload.strip()) if topic else ():
                    offsets.append(offset)
                    records.append(record)
            except ValueError as error:
                block.reject(offset, "syntax", str(error))
        return table_of(offsets, records)

    def changed(self, device: str, name: str, value: str) -> bool:
        """A first report counts as a change."""
        place, value = (device[:MAX_NAME], name[:MAX_NAME]), value[:MAX_NAME]
        last = self.states.pop(place, None)
        self.states[place] = value
        if len(self.states) > MAX_STATES:
            self.states.popitem(last=False)
        return value != last


class Zigbee(Devices):
    """`zigbee2mqtt/NAME` holds all of a device's properties, whichever of them changed."""

    def records(self, levels: list[str], payload: bytes) -> Iterable[dict[str, Any]]:
        name = levels[levels.index("zigbee2mqtt") + 1 if "zigbee2mqtt" in levels else 1 :]
        if not name or name[0] == "bridge" or {"set", "get"} & set(name[1:]) or not payload:
            return
        if name[-1] == "availability":
            name, state = name[:-1], _object(payload).get("state") if payload.startswith(b"{") else as_text(payload)
            properties = {"availability": state}
        elif len(name) > 1 and not payload.startswith(b"{"):
            return  # One property on a topic of its own, which repeats what the device's topic said.
        else:
            properties = _object(payload)
        device = "/".join(name)
        for attribute, found in properties.items():
            value = str(found).lower() if isinstance(found, bool) else found
            if not isinstance(value, str) or not value or attribute.startswith("action_"):
                continue
            # A button's press is an event however often it comes, and is never a reading.
            if attribute == "action" or (not _is_reading(value) and self.changed(device, attribute, value)):
                yield {"key": device, "symbol": f"{attribute}={value}", "property": attribute, "value": value}


class Statestream(Devices):
    """`BASE/DOMAIN/ENTITY/state` holds the bare state. Topics beside it hold attributes."""

    def records(self, levels: list[str], payload: bytes) -> Iterable[dict[str, Any]]:
        if len(levels) < 3 or levels[-1] != "state":
            return
        entity, state = ".".join(levels[-3:-1]), as_text(payload).strip('"')
        if levels[-3] in _MOMENTARY and _is_reading(state):
            if self.changed(entity, "state", state):
                yield {"key": entity, "symbol": _MOMENTARY[levels[-3]], "domain": levels[-3]}
        elif _is_reading(state):
            # Forgotten, so that a sensor which drops out between readings is seen to do so each time.
            self.states.pop((entity, "state"), None)
        elif state and self.changed(entity, "state", state):
            yield {"key": entity, "symbol": state, "domain": levels[-3]}


class Sparkplug(Devices):
    """`spBv1.0/GROUP/VERB/NODE[/DEVICE]`, and a host application's `spBv1.0/STATE/HOST`."""

    def records(self, levels: list[str], payload: bytes) -> Iterable[dict[str, Any]]:
        match levels[levels.index("spBv1.0") + 1 :] if "spBv1.0" in levels else levels:
            case ["STATE", host]:
                online = _object(payload).get("online") if payload.startswith(b"{") else payload == b"ONLINE"
                yield {"key": f"STATE/{host}", "symbol": "STATE online" if online else "STATE offline"}
            case [group, verb, node, *device] if re.fullmatch("[ND](BIRTH|DEATH|DATA|CMD)", verb):
                yield {"key": "/".join([group, node, *device]), "symbol": verb, "group": group, "node": node}
            case _:
                raise ValueError("not a Sparkplug topic: spBv1.0/GROUP/VERB/NODE[/DEVICE]")


def _object(payload: bytes) -> dict[str, Any]:
    try:
        found = document(payload)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise ValueError("not a JSON object")
    return found

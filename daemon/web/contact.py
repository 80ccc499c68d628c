"""How a command finds and calls the daemon that runs on a state folder."""

from pathlib import Path
from typing import Any

import msgspec

from offbeat.online.errors import InputError, StateError
from offbeat.storage.folder import StateFolder


class Contact(msgspec.Struct):
    """Says how to reach a daemon. The daemon writes one at each start, with a new secret, and removes it at a stop."""

    url: str
    secret: str
    page: str
    """This is the address that people use, which may be a proxy's."""


def contact_path(folder: StateFolder) -> Path:
    return folder.path / "control.json"


def unlocking_link(folder: StateFolder) -> str:
    """Return a link that opens the page with its controls unlocked, once. No server is sent what follows the #."""
    ticket = call(folder, "/api/tickets", {})["ticket"]
    return f"{_contact(folder).page}/#unlock={ticket}"


def _contact(folder: StateFolder) -> Contact:
    return msgspec.json.decode(contact_path(folder).read_bytes(), type=Contact)


def call(folder: StateFolder, path: str, body: object = None) -> Any:
    """Send the daemon a GET, or a POST if there is a body, and return the decoded JSON."""
    from http.client import HTTPConnection, HTTPException

    try:
        contact = _contact(folder)
        connection = HTTPConnection(contact.url.removeprefix("http://"), timeout=120)
        data = None if body is None else msgspec.json.encode(body)
        connection.request("POST" if data else "GET", path, data, {"Authorization": f"Bearer {contact.secret}"})
        with connection.getresponse() as response:
            answer = response.read()
    except (FileNotFoundError, ConnectionRefusedError, msgspec.DecodeError, HTTPException) as error:
        raise StateError(f"no daemon is running on {folder.path}") from error
    if response.status != 200:
        raise InputError(answer.decode(errors="replace").strip()[:1000])
    return msgspec.json.decode(answer)

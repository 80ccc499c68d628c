"""Reads a broker's address and credentials from the user's options."""

import ipaddress
import logging
import os
import ssl
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from offbeat.daemon.options import BrokerOptions
from offbeat.online.errors import SettingError

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883, "nats": 4222, "tls": 4222, "embedded": 0}
_SECURE = {"mqtt": "mqtts", "mqtts": "mqtts", "nats": "tls", "tls": "tls", "embedded": "mqtts"}


@dataclass(frozen=True)
class Address:
    """A broker's host and port, with the login and TLS settings for it."""

    scheme: str
    host: str
    port: int
    version: str = "auto"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None

    @property
    def is_nats(self) -> bool:
        return self.scheme in ("nats", "tls")

    def __str__(self) -> str:
        return f"{'mqtt' if self.scheme == 'embedded' else self.scheme}://{join(self.host, self.port)}"


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secret(path: str | None, variable: str) -> str | None:
    if path is None:
        return os.environ.get(variable) or None
    try:
        text = Path(path).read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text") from None
    if not text:
        raise SettingError(f"{path} is empty")
    return text


def resolve(options: BrokerOptions) -> Address:
    # No message here quotes the URL, in case someone has put a password in it.
    text = "embedded://127.0.0.1" if options.broker == "embedded" else options.broker
    try:
        url = urlsplit(text if "://" in text else f"mqtt://{text}")
        if url.password is not None:
            raise SettingError("--broker must not hold the password: use OFFBEAT_PASSWORD or --password-file")
        port = url.port
    except SettingError:
        raise
    except ValueError:
        url, port = urlsplit(""), None
    if url.scheme not in _PORTS or not url.hostname or url.path.strip("/") or url.query or url.fragment:
        raise SettingError("--broker must be mqtt://HOST[:PORT], the same with mqtts, nats or tls, or embedded")
    if _SECURE[url.scheme] == "tls" and not find_spec("nats"):
        raise SettingError("NATS needs the nats extra: in offbeat's folder, run pip install '.[nats]'")
    if url.scheme == "embedded" and not is_loopback(url.hostname):
        raise SettingError("the embedded broker has no passwords, so it listens only on loopback")
    username = options.username or (url.username and unquote(url.username))
    password, tls = secret(options.password_file, "OFFBEAT_PASSWORD"), _tls(url.scheme, options)
    if password and not username:
        raise SettingError("a password needs --username")
    if password and not tls and not is_loopback(url.hostname):
        log.warning("the password goes to %s unencrypted; %s:// would protect it", url.hostname, _SECURE[url.scheme])
    return Address(url.scheme, url.hostname, port or _PORTS[url.scheme], options.mqtt_version, username, password, tls)


def _tls(scheme: str, options: BrokerOptions) -> ssl.SSLContext | None:
    files = [path for path in (options.ca_file, options.cert_file, options.key_file) if path]
    if scheme != _SECURE[scheme]:
        if files:
            raise SettingError(
                f"certificates are given, but the broker's address does not start with {_SECURE[scheme]}://"
            )
        return None
    if options.key_file and not options.cert_file:
        raise SettingError("--key-file needs --cert-file")
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            context.load_cert_chain(options.cert_file, options.key_file, os.environ.get("OFFBEAT_KEY_PASSWORD", ""))
    except OSError as error:
        raise SettingError(f"cannot load {', '.join(files)}: {error.strerror}") from error
    return context

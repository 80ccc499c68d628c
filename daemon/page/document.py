"""This module builds the page as one HTML document, which loads nothing else.

Its policy lets only its own script and style run, and forbids the script to turn text into markup.

The scripts are ES modules. A policy cannot allow an inline module's imports by their hashes, and a report must be one
file, so the modules are linked into one here. That takes two rules: a module imports only with
`import { names } from "./module.js";`, and no two modules declare the same name at their top level.
"""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

_ASSETS = files(__package__) / "assets"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_STYLES = "base views"


@cache
def _joined(names: str, ending: str) -> str:
    return "\n".join((_ASSETS / f"{name}.{ending}").read_text("utf-8") for name in names.split())


@cache
def _linked(entry: str) -> str:
    """Returns a module and all that it imports as one script, in the order in which a browser would run them."""
    entered, scripts = set(), []

    def add(name: str) -> None:
        if name not in entered:
            entered.add(name)
            for imported in _IMPORT.findall(text := _joined(name, "js")):
                add(imported)
            scripts.append(_EXPORT.sub("", _IMPORT.sub("", text)))

    add(entry)
    return "\n".join(scripts)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def document(answers: dict[str, Any] | None = None) -> str:
    """With `answers`, by their paths in the API, the page shows those and asks no server."""
    script, style = _linked("app"), _joined(_STYLES, "css")
    reach = "self" if answers is None else "none"
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"connect-src '{reach}'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = msgspec.json.encode(answers).decode().replace("<", "\\u003c")
    return Template(_joined("index", "html")).substitute(policy=policy, style=style, script=script, answers=data)

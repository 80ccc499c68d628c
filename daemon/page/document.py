"""The page as one HTML document, which loads nothing else.

Its policy lets only its own script and style run, and forbids the script to turn text into markup.
"""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

_ASSETS = files(__package__) / "assets"
# They are joined into one module, so each sees the names that the others declare.
_SCRIPTS = "dom words api charts layout graph picture diagram feed detail versions health app"
_STYLES = "base views"


@cache
def _joined(names: str, ending: str) -> str:
    return "\n".join((_ASSETS / f"{name}.{ending}").read_text("utf-8") for name in names.split())


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def document(answers: dict[str, Any] | None = None) -> str:
    """With `answers`, by their paths in the API, the page shows those and asks no server."""
    script, style = _joined(_SCRIPTS, "js"), _joined(_STYLES, "css")
    reach = "self" if answers is None else "none"
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        f"connect-src '{reach}'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = msgspec.json.encode(answers).decode().replace("<", "\\u003c")
    return Template(_joined("index", "html")).substitute(policy=policy, style=style, script=script, answers=data)

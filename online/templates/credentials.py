"""Hides what follows the name of a secret in a masked line, whatever the syntax between them.

Programs write a name and its value in more ways than can be listed. So the rule says what may stay instead: after the
name, every word is hidden up to the next field, unless it is known to tell an outcome. An unknown form then costs some
words of a template, and leaks nothing.
"""

import re
from functools import lru_cache

from offbeat.online.spans import Spans
from offbeat.online.templates.lexicon import LEVEL, LINK, MARK, METHOD, PROSE, RESULT, words_of
from offbeat.online.templates.stems import Stems

_PASSWORD = Stems(
    "passw,passphrase,passcode,passord,pwd,secret,credential,identified by,identified with,kennwort,contrase,senha,"
    "wachtwoord,lösenord,losenord,adgangskode,kodeord,salasana, hasło, haslo,heslo,jelsz,şifre, sifre,de passe,depasse,"
    " parol,lozinka,geslo,kata sandi,mật khẩu,парол,κωδικός,סיסמ,كلمة المرور,كلمة السر,पासवर्ड,รหัสผ่าน,密码,密碼,口令,"
    "パスワード,비밀번호,암호, pw , psw , psk , mdp ,apikey,api key,accesskey,access key,privatekey,private key,"
    " creds ,mnemonic,seed phrase"
)
"""Parts of names whose value a person chose, so that it may hold spaces."""
_TOKEN = Stems("token,authorization,cookie")
"""Parts of names whose value a program made."""
_SHORT = Stems("pass , pin , otp , clave , jwt ,community ")
"""Everyday words, which name a secret only before a sign."""
_CLUES = Stems(",".join([_PASSWORD.text, _TOKEN.text, _SHORT.text, "key ,auth , login "]))
_COMPOUND = r"(?:(?<=[a-z>][_-])|(?<=[a-z])(?<!by)(?<!com)(?<!sur)(?<!multi)(?<!render))pass(?![a-z_-])"
"""The end of a name such as `DB_PASS` or `storepass`."""
_NAME = re.compile(
    rf"(?i)(?:(?P<password>{_PASSWORD.pattern}|{_COMPOUND})|{_TOKEN.pattern}|(?P<short>(?<![a-z])(?:{_SHORT.pattern})|(?:(?<=[a-z>][_-])k|(?<=[a-z])(?-i:K))ey\b))"
    r"(?:(?<!(?-i:[\u0e00-\uffff]))(?:[-.]?[a-z_\u00c0-\u04ff]|<\*>))*+"
)
_OPTION = re.compile(
    r"""(?<!\S)(?:(?:-[a-zA-Z]{0,3}[uU]|-a|--[\w-]*(?:user|auth))[ =]?["']?(?=[^\s:%]*[:%]\S)"""
    r"""|-[pP] ?(?![-<])|-[aw] (?![-<]))"""
    r"""((?<=")[^"]*|(?<=')[^']*|"[^"]*"|'[^']*'|\S+)"""
)
"""A command's `-u name:password` and `-p password`. Some commands spell the latter `-P`, `-a` or `-w`."""
_LISTED_OPTION = re.compile(r"""((\\?["'])-[pPawu]\2,\ ?\2).*?(?=\2|$)""")
"""The same in a list of arguments."""
_COMMAND = re.compile(
    r"""(?:(?<![\w./-])|(?<=\\n))(?P<command>(?i:(?:master)?auth|pass)|LOGIN)"""
    r"""(?:,? (?:arg|argument|param)s?[=: ] ?| |(?P<listed>\\?["'](?:, ?| )b?\\?["']))"""
    r"""|(?i:auth)(?: ?:(?!:)|\]? ?[-=]>| =) ?"""
)
"""A protocol's command that takes a password, or `auth` before a sign. These words also start ordinary messages."""

_is_about = re.compile(
    r"(?i)(?:service|impl|manager|controller|filter|provider|handler|resolver|validator|encoder|store|cache|utils?"
    r"|repository|exception|error|type|count|length|policy|expiry|ttl|file|path|url|name)$"
    r"|tokeni[sz]|secretar"
).search
"""Whether a name such as `TokenService` or `token_type` is of something other than the secret."""
_LOGGER = re.compile(
    r"\b[A-Z]{4,7}\]? (?:\S+ ){0,4}?(?:[a-z][a-z.]*\.([A-Z][a-z]\w*)(?: [-:\[]|: )|\[([a-z-]+[eo]r)\] )$"
)
_ends_otherwise = re.compile(r"[a-z][A-Z-]").search
_VALUE = r"(?:[\w.]*value|val|v|data|text|content|default|new|old)"
_NEXT_FIELD = re.compile(
    rf"""(?i)(?<=[\s,;&|])(?!\\?["']?{_VALUE}\b)(?:[a-z_][\w.-]*=(?![\s=]*$)|\\?["'][\w.@-]+\\?["'] ?(?::|=>)|--\w)"""
    rf"|(?<=, )(?!{_VALUE}\b)[a-z_]\w*: "
)
_FIELD = re.compile(rf"""(?i)(?<=[\s,;&|(])(?!{_VALUE}\b)[a-z_][\w.-]*=(?:"[^"]*"|'[^']*'|\S*?(?=:?(?:\s|$)))""")
_VALUE_FIELD = re.compile(rf"""(?i)(\b{_VALUE}\\?["']? ?[:=]>? ?)(?:(\\?["']).*?(?:(?<!\\)\2|$)|[^\s,;}})]+)""")
_is_masked_pair = re.compile(r"""(?i)\bkey\\?["']? ?[:=]>? ?\\?["']?<\*>""").search
"""Whether a pair's name has been masked for a secret itself, so that it may have been `password`."""
_QUOTED_VALUE = re.compile(
    r"""(?:\\?["'])?[\])]? ?(?:[-=:,(>]+ ?| )[bu]?(\\?["'])(?!\1)(?:\\.|.)*?(?=\1(?![\w'"])|$)"""
)
_LEAD = re.compile(r"[\W_]*?(?=[^\W_]|<\*>|$)")
_OPENING = re.compile(r" ?(?:[:=]|->|(?<= )(?:is|was|to|as|from(?= \S+ to ))\b|(?<= )(?=[\"']))")
_OWNER = re.compile(r" (?:for|of) (?:\S+ )?\S*<\*> (?=([^\W_]+)(?![\w.-]*=))")
"""Masking makes one mark of an owner and a passphrase's first word, as in `for u7: x9 rest`, and the colon goes."""
_WORD = re.compile(r"<\*>|[^\W_]+")
_PROSE = words_of(PROSE | LINK | RESULT | LEVEL | METHOD) | {
    "account",
    "locked",
    "null",
    "none",
    "nil",
    "true",
    "false",
    "yes",
    "bad",
}
_SHOWN = words_of(RESULT) | {"error", "incorrect", "wrong"}
_SUBJECT = re.compile(
    r"(?:user|session|client|service|server|connection|cache|config|module|method|mode|provider|logout|logged|new"
    r"|starting|stopping|ready|successful|succeeded)s?"
)
"""How else a message from a part called `auth` starts. In a command, such a word may be a user's name."""
_is_test_name = re.compile(r"test_[a-z_]+").fullmatch


def texts_without_credentials(lines: Spans) -> list[str]:
    """Like `without_credentials` for each line, but quick for those that name no secret."""
    texts = lines.texts()
    for row in _CLUES.rows(lines).tolist():
        texts[row] = without_credentials(texts[row])
    return texts


@lru_cache(1 << 12)
def without_credentials(line: str) -> str:
    """
    >>> without_credentials("config [password] => correct horse battery port=<*>")
    'config [password] => <*> port=<*>'
    """
    line = _OPTION.sub(lambda found: line[found.start() : found.start(1)] + MARK, line)
    line = _LISTED_OPTION.sub(rf"\1{MARK}", line)
    line = _without_arguments(line)
    at, named = 0, bool(_is_masked_pair(line))
    while name := _NAME.search(line, at):
        at = name.end()
        if not _is_about(name[0]) and not _is_in_location(line, name) and not _is_logger(line, name):
            line, named = line[:at] + _hidden(line[at:], name), True
    # The value of a pair may come before its name.
    return _VALUE_FIELD.sub(lambda found: f"{found[1]}{found[2] or ''}{MARK}{found[2] or ''}", line) if named else line


def _without_arguments(line: str) -> str:
    """Hides what follows `AUTH`, `PASS` or `auth:`, up to the first word that is known to belong to a sentence."""
    at = 0
    while found := _COMMAND.search(line, at):
        at, command = found.end(), found["command"] or ""
        field = _NEXT_FIELD.search(line, found.start("listed") if found["listed"] else at)
        words = list(re.finditer(r"\S+", line[at : field.start() if field else None]))
        if words and command == "AUTH" and words[0][0].upper() == "LOGIN":
            words.pop(0)  # This is SMTP's name for a way to log in.
        is_sure = bool(found["listed"]) or command in ("AUTH", "PASS")
        count = next((n for n, word in enumerate(words) if _is_prose(word[0], is_argument=is_sure)), len(words))
        if command and not is_sure:
            # An everyday word is a command only if as many words are left as the command takes.
            takes = {"pass": (1,), "login": (2,)}.get(command.lower(), (1, 2))
            count *= count == len(words) and count in takes
        if count and not (command == "PASS" and _is_test_name(words[0][0])):
            start, end = at + words[0].start(), at + words[count - 1].end()
            text = line[start:end]
            if any(word != MARK for word in _WORD.findall(text)):
                opening = text[: len(text) - len(text.lstrip("\"'([{"))]
                line = line[:start] + opening + MARK + line[start + len(text.rstrip("\"')]},;")) :]
    return line


def _is_prose(word: str, *, is_argument: bool) -> bool:
    """A number that masking has kept is a status or a code."""
    word = word.lower().lstrip("([").rstrip(".,:;!\"')]}")
    return word in _PROSE or word.isdigit() or (not is_argument and bool(_SUBJECT.fullmatch(word)))


def _is_in_location(line: str, name: re.Match[str]) -> bool:
    """Whether the name is part of a route or of a place in the code, which have been masked by their own rules."""
    word = line[line.rfind(" ", 0, name.start()) + 1 : name.start()]
    return bool(re.search(r"""(?:^|["'=>])/[^:"']*$""", word) or re.match(r"[\w/.]*[#:]\d", line[name.end() :]))


def _is_logger(line: str, name: re.Match[str]) -> bool:
    """Whether the name is that of a class or a thread which follows the level, and only starts with a secret's."""
    logger = _LOGGER.search(line, 0, name.end() + 2)
    return bool(logger and logger.start(logger.lastindex or 0) <= name.start() and _ends_otherwise(name[0]))


def _hidden(rest: str, name: re.Match[str]) -> str:
    """The rest of a line after the name of a secret."""
    if (quoted := _QUOTED_VALUE.match(rest)) and not _VALUE_FIELD.match(rest, quoted.end(1)):
        return rest[: quoted.end(1)] + MARK + rest[quoted.end() :]
    start = _start(rest, name)
    if start is None:
        return rest
    field = _NEXT_FIELD.search(rest, start + (rest[start - 1 : start] != ","))
    zone = rest[start : field.start() if field else None]
    words = list(_WORD.finditer(zone))
    if all(word[0] == MARK or word[0].lower() in _PROSE for word in words):
        return rest
    if (pair := _VALUE_FIELD.match(zone)) and pair[2]:
        return rest
    if not name["password"] and words[0][0] == MARK and zone[words[0].end() :][:1] in " ]),":
        return rest  # A token is one word, which is masked already.
    results = [word for word in words if word[0].lower() in _SHOWN and zone[: word.start()][-1:] in " "]
    shown = [word[0] for word in results if zone[word.end() :][:1] in " ,.:"]
    tail = re.search(r"""[\s,;&|\])}"'\\]*$""", zone[words[-1].end() :])
    return rest[:start] + " ".join([MARK, *shown]) + (tail[0] if tail else "") + rest[start + len(zone) :]


def _start(rest: str, name: re.Match[str]) -> int | None:
    """Where the secret may start. In a sentence such as `password for ann is x`, that is after a sign or a verb."""
    lead = _LEAD.match(rest)
    start = lead.end() if lead else 0
    first = _WORD.match(rest, start)
    if first is None:
        return None
    if rest[:start].strip(" .;") not in ("", ","):
        return start
    if name["short"]:
        return None
    if name["password"] and first[0].lower() not in _PROSE:
        return start
    if name["password"] and (owner := _OWNER.match(rest)) and owner[1].lower() not in _PROSE:
        return owner.end()
    # A sentence goes on past a field, as in `password for user=ann is x`.
    rest = _FIELD.sub(lambda field: "x" * len(field[0]), rest)
    field = _NEXT_FIELD.search(rest)
    opening = _OPENING.search(rest, 0, field.start() if field else len(rest))
    lead = opening and _LEAD.match(rest, opening.end())
    return lead.end() if lead else None

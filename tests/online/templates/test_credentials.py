import itertools
import random

import pytest

from offbeat.online.templates.mask import Masker

WORDS = """
    password Password PASSWORD db_password password_confirmation SECRET_KEY_BASE clientSecret db2_password password2
    S3_SECRET_KEY spring.datasource.password com.shop.password oldPasswordValue passphrase credentials apiKey api-key
    Passwort Kennwort contraseña senha wachtwoord hasło Пароль 密码 パスワード 비밀번호 pwd
"""
NAMES = WORDS.split()
AROUND_NAMES = ["{}", '"{}"', "'{}'", "[{}]", "<{}>", r"\"{}\"", ":{}", "--{}", "${}", "user[{}]", "config.{}"]
SIGNS = ["=", ":", ": ", " = ", " => ", " -> ", " := ", " ", "\t", ", ", " | ", " is ", " ==> ", " ~ ", "\uff1a", " - "]
AROUND_VALUES = ["{}", '"{}"', "'{}'", "({})", "[{}]", "`{}`", r"\"{}\"", "b'{}'", "Some({})", "«{}»", '["{}"]']
SECRETS = ["quux", "Quux!zorp", "quux zorp blat", "correct quux zorp", "quux,zorp;blat", "quux's zorp", "qu7ux zorp"]
LINES = ["{}", "10:00:01 INFO loaded {} port=80", "call({})", "settings: {{{}, retries: 3}}"]


def leaks(lines):
    masked = Masker()(lines)
    texts = map(masked.text, range(len(lines)))
    return [pair for pair in zip(lines, texts, strict=True) if any(map(pair[1].count, ["uux", "zorp", "blat"]))]


def test_a_named_secret_is_hidden_in_any_syntax():
    rng = random.Random(1)
    lines = []
    for _ in range(10_000):
        name, sign = rng.choice(AROUND_NAMES).format(rng.choice(NAMES)), rng.choice(SIGNS)
        # After a mere space or comma, a word such as `correct` starts a sentence.
        secret = rng.choice([each for each in SECRETS if sign.strip(" ,\t") or not each.startswith("correct")])
        lines.append(rng.choice(LINES).format(name + sign + rng.choice(AROUND_VALUES).format(secret)))
    assert leaks(lines)[:10] == []


def test_a_secret_is_hidden_where_its_name_is_a_value():
    forms = [
        '{{"name":"{}","value":"{}"}}',
        '{{"value": "{1}", "key": "{0}"}}',
        "name: {}, value: {}",
        "name={} value={}",
        '<property name="{}" value="{}"/>',
        "set('{}', '{}')",
        "{}({})",
        "{} for ann is {}",
        "{} changed to {}",
        "{} for user=ann is {}",
        '{} of user="ann lee" db=shop was set to {}',
        "{} for user=ann: {}",
    ]
    assert leaks([form.format(*pair) for form, *pair in itertools.product(forms, NAMES, SECRETS)])[:10] == []


def test_a_command_that_takes_a_password_hides_it():
    forms = [
        "AUTH {}",
        "AUTH ann {}",
        "AUTH user {}",
        "HELLO 3 AUTH u7 {}",
        "AUTH PLAIN {}",
        "AUTH LOGIN {}",
        "PASS {}",
    ]
    forms += ['"auth" "{}"', "['AUTH', 'ann', '{}']", "auth: {}", "basicAuth: {}", "X-Auth: Basic {}", "[auth] => {}"]
    forms += [r"USER ann\r\nPASS {}\r\n", "cmd=AUTH args={}"]
    secrets = [secret for secret in SECRETS if not secret.startswith("correct")]
    commands = [form.format(secret) for form in forms for secret in secrets]
    commands += ["auth quux", "auth ann quux", "pass quux", "masterauth quux", "a1 LOGIN ann quux", "auth: user:quux"]
    lines = ["{}", "10:00:01 DEBUG > {}", 'FTP command: Client "10.0.0.7", "{}"', "got {} port=21"]
    assert leaks([line.format(command) for line in lines for command in commands])[:10] == []


@pytest.mark.parametrize(
    "line",
    [
        "CREATE USER ann IDENTIFIED BY 'it''s quux'",
        "curl -u ann:quux host",
        'curl --user "ann:quux zorp" host',
        "mysql -uann -pquux shop",
        "[('Authorization', 'Basic quux')]",
        "encryptionKey(quux)",
        "GET /reset/token/quux",
        "GET https://ann:quux@example.org/cart",
        "用户密码为quux",
        "DBPASS=quux",
        "config set requirepass quux",
        "keytool -storepass quux",
        "mosquitto_pub -u ann -P quux",
        "redis-cli -a quux ping",
        '{"args":["-p","quux zorp"]}',
        "snmp community=quux",
        "creds: quux",
        "password changed from quux to zorp",
    ],
)
def test_other_forms(line):
    assert leaks([line]) == []


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ("password=quux zorp status=500", "password=<*> status=500"),
        ("password=quux zorp failed", "password=<*> failed"),
        ("token=quux sent to the gateway", "token=<*> sent to the gateway"),
        ('"POST /oauth/token HTTP/1.1" 500', '"POST /oauth/token" 500'),
        ("ERROR c.s.PasswordResetJob - could not send mail", None),
        ("INFO a.TokenReader#9 cache warmed", None),
        ("Token bucket is empty", None),
        ("AUTH quux failed", "AUTH <*> failed"),
        ("password for user=ann is quux status=500", "password for user=<*> is <*> status=500"),
        ("password expired user=ann reason=age", "password expired user=<*> reason=age"),
        ("SECRET_KEY_BASE is missing", None),
        ("auth failed", None),
        ("AUTH failed for ann", None),
        ("INFO auth: user logged out", None),
        ("auth backend warmed its pool", None),
        ("[AUTH] keys reloaded", None),
        ("pam_unix(sshd:auth): check pass; user unknown", None),
        ('{"service":"auth","msg":"keys reloaded"}', None),
        ("POST /auth 500", None),
        ("PASS test_login", None),
        ("cache bypass: too large", None),
        ("second pass over the index", None),
        ("password reset mail queued", None),
        ("BadCredentialsException: nobody there", None),
    ],
)
def test_what_happened_stays(line, template):
    assert Masker()([line]).text(0) == (template or line)

"""Captures the format-1 archives: `python -m tests.storage.capture_format_1 daemon|nats|library|models`."""

import json
import random
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from heapq import heappop, heappush
from pathlib import Path

import msgspec

from tests import format_1, nats_rig, rig
from tests.format_1 import COUNTS, FIXTURES, Stream, number
from tests.rig import until

SHARED = "window = 3000\nidle = 7200\n"
TEXT = """format = "text"\nkey = 're:request=(\\S+)'\ntime = 're:^(\\S+)'\nend = "<*> INFO request=<*> closed"\n"""
CONFIG = f"""{SHARED}
[streams.orders]
topic = "offbeat/in/orders"

[streams.frozen]
topic = "offbeat/in/frozen"

[streams.logs]
topic = "offbeat/in/logs"
{TEXT}
[streams.labelled]
topic = "offbeat/in/labelled"
"""
LINES = {
    "login": "INFO {} user {user} logged in",
    "browse": "INFO {} GET /orders/{n}",
    "cart": "INFO {} [CartService.java:31] basket holds {n} items",
    "pay": "INFO {} Completed status=200 duration_ms={n}",
    "pack": "DEBUG {} shop.Packer#77 parcel {n} packed",
    "label": "INFO {} POST /labels/{n}/print 201",
    "ship": "WARN {} carrier is slow, handed over after {n} ms",
    "logout": "INFO {} closed",
    "coupon": "ERROR {} coupon lookup failed\njava.lang.IllegalStateException: no coupon {n}\n"
    "\tat shop.Coupons.find(Coupons.java:88)\n\tat shop.Cart.total(Cart.java:12)",
    "refund": "INFO {} money went back to the customer",
    "audit": "INFO {} nightly audit of table {table} done",
    "wake": "INFO {} pump woke up",
    "read": "INFO {} pressure is {n} kPa",
    "sleep": "INFO {} going to sleep now",
}


class Shop:
    """An order starts every 4 seconds and takes a step every 2. A pump's session never ends."""

    def __init__(self, text):
        self.text, self.rng, self.now, self.count = text, random.Random(1), 1767225600.0, 0
        self.lengths, self.ended, self.rest, self.due = Counter(), set(), {}, []
        self.pumps_at, self.pumped = self.now, 0

    def event(self, when, key, step, table="stock"):
        self.lengths[key] += 1
        if step == "logout":
            self.ended.add(key)
        user, n = self.rng.choice(["ann", "bob", "cat", "dan"]), self.rng.choice([12, 17])
        if not self.text:
            return json.dumps({"key": key, "symbol": step, "time": round(when, 1), "end": step == "logout"}) + "\n"
        stamp = datetime.fromtimestamp(round(when, 1), UTC).isoformat(timespec="milliseconds")
        return f"{stamp} {LINES[step].format(f'request={key}', user=user, n=n, table=table)}\n"

    def plan(self, key, steps, slow=None, table="stock"):
        when = self.now
        for step in steps:
            when += 11 if step == slow else self.rng.uniform(1.8, 2.2)
            heappush(self.due, (when, key, step, table))

    def wait(self, seconds):
        self.now += seconds
        while self.pumps_at < self.now:
            self.pumped += 1
            heappush(self.due, (self.pumps_at, "endless", ["wake", "read", "sleep"][self.pumped % 3], ""))
            self.pumps_at += self.rng.uniform(4, 6)
        out = []
        while self.due and self.due[0][0] < self.now:
            out.append(self.event(*heappop(self.due)))
        return out

    def order(self, key, fault="", **more):
        parcels = self.rng.sample(["pack", "label"] * 3, 6)
        steps = ["login", *["browse"] * self.rng.randint(1, 3), "cart", "pay", *parcels, "ship", "logout"]
        kind, _, step = fault.partition(":")
        at = steps.index(step) if step in steps else None
        if kind == "skip":
            del steps[at]
        elif kind == "few":
            steps[-8:-2] = [step, *(other := ["label" if step == "pack" else "pack"]), *other, step, *other]
        elif kind == "extra":
            steps.insert(steps.index("cart") + 1, step)
        elif kind == "stop":
            steps, self.rest[key] = steps[: at + 1], steps[at + 1 :]
        self.plan(key, steps, step if kind == "slow" else None, **more)
        return self.wait(4)

    def healthy(self, count, prefix="r"):
        self.count += count
        return [m for n in range(self.count - count, self.count) for m in self.order(f"{prefix}{n}")]

    def resume(self, key):
        self.plan(key, self.rest.pop(key))
        return []


ACCEPTED = {"order": "skip:cart", "novelty": "extra:coupon", "composition": "few:pack", "timing": "slow:pay"}
FAULTY = {"order": "skip:pay", "composition": "few:label", "timing": "slow:ship", "novelty": "extra:refund"}


def history(shop, site):
    young = []
    for table in ("stock", "prices", "stock", "prices", "stock"):
        young += shop.healthy(7) + shop.order(f"nightly{shop.count}", "extra:audit", table=table)
    site.feed(shop, young + shop.healthy(160))
    site.has_version()
    site.feed(shop, shop.order("nightly-fold", "extra:audit", table="carts"))
    for _ in range(5):
        site.feed(shop, shop.healthy(100))
    for kind, fault in (ACCEPTED | {"silence": "stop:login"}).items():
        site.feed(shop, shop.order(key := f"first-{kind}", fault) + shop.healthy(20))
        alert = until(lambda key=key: [each for each in site.alerts() if each["key"] == key], 10)[0]
        assert alert["kind"] == kind, alert
        site.command({"type": "accept", "alert": alert["id"]})
    site.feed(shop, shop.resume("first-silence") + shop.healthy(10))
    site.command({"type": "mute", "pattern": "muted-a*", "seconds": 3e7})


def tail(shop, site):
    site.roll_back()
    site.feed(shop, shop.healthy(200))
    site.compacted()
    site.command({"type": "mute", "pattern": "muted-b*", "seconds": 3e7})
    if site.name == "frozen":
        site.command({"type": "freeze"})
    messages = [m for n in range(6) for m in shop.order(f"silent{n}", "stop:pay") + shop.healthy(1)]
    messages += shop.healthy(30)
    messages += [m for n in range(6) for m in shop.order(f"broken{n}", "extra:ship") + shop.healthy(1)]
    messages += shop.healthy(3, "open") + shop.order("suspect", "skip:login") + shop.healthy(2, "open")
    site.feed(shop, messages)
    until(lambda: "suspect" in {each["key"] for each in site.alerts()}, 10)


def make_probes(shop):
    before, messages = set(shop.ended), []
    for kind, fault in FAULTY.items():
        messages += shop.order(f"faulty-{kind}", fault) + shop.healthy(1, "healthy")
    for n in range(6):
        messages += shop.resume(f"silent{n}")
    for kind, fault in (ACCEPTED | {"silence": "stop:login"}).items():
        messages += shop.order(f"accepted-{kind}", fault) + shop.healthy(2, "healthy")
    messages += shop.order("muted-a1", "skip:pay") + shop.healthy(3, "healthy") + shop.order("muted-b1", "skip:pay")
    messages += shop.order("rare", "extra:audit") + shop.healthy(20, "healthy") + shop.resume("accepted-silence")
    messages += shop.healthy(110, "healthy")
    for n in range(5):
        messages += shop.order(f"faulty-again{n}", "extra:login") + shop.healthy(1, "healthy")
    messages += shop.order("faulty-last", "extra:login") + shop.healthy(10, "healthy")
    shop.pumps_at, last = float("inf"), shop.now
    messages += [shop.event(last, "endless", "logout")]
    lengths = {key: shop.lengths[key] for key in sorted(shop.ended - before)}
    after = [shop.order(f"healthy-v{n}") + shop.order(f"faulty-v{n}", "skip:pay") + shop.healthy(10) for n in (1, 2, 3)]
    joined = ["".join(messages[at : at + 50]) for at in range(0, len(messages), 50)]
    return {"messages": joined, "lengths": lengths, "after_rollbacks": [["".join(each)] for each in after]}


class Live(Stream):
    def feed(self, shop, messages):
        self.send(*("".join(messages[at : at + 100]).encode() for at in range(0, len(messages), 100)))
        until(lambda: self.status()["events"] >= shop.lengths.total())
        assert self.status()["events"] == shop.lengths.total()

    def alerts(self):
        return self.records("alert")

    def has_version(self):
        until(lambda: self.ask("versions"))

    def command(self, body):
        self.ask("commands", body)

    def roll_back(self):
        for version in (1, 2):
            self.ask("rollback", {"version": version})
            time.sleep(1.5 * (len(self.daemons) - 1))

    def compacted(self):
        time.sleep(6 if len(self.daemons) > 1 else 1)


def runs(ids):
    found = []
    for each in sorted(set(ids)):
        if found and found[-1][1] == each - 1:
            found[-1][1] = each
        else:
            found.append([each, each])
    return found


def said(seen, session_ids):
    print([alert["key"] for alert in seen.alerts])
    found = {
        "status": {name: seen.status[name] for name in (*COUNTS, "symbols", "nodes", "mutes")},
        "versions": [{name: each[name] for name in ("version", "events", "reason")} for each in seen.versions],
        "alerts": {each["id"]: each["key"] for each in seen.old_alerts},
        "incidents": [each["id"] for each in seen.old_incidents],
        "open_incidents": [each["id"] for each in seen.old_incidents if each["state"] != "resolved"],
        "highest": {"alert": max(map(number, seen.old_alerts)), "incident": max(map(number, seen.old_incidents))},
        "session_ids": runs(session_ids),
        "probe_alerts": {each["key"]: each["cause"] for each in reversed(seen.alerts) if each["key"] != "endless"},
    }
    print(
        found["status"], found["open_incidents"], list(found["alerts"].values()), found["session_ids"][:3], flush=True
    )
    return found


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def pack_up(name, folder):
    for path in [path for each in ("control.json", "lock", "*.log", "*.conf") for path in folder.rglob(each)]:
        if path.name != "events.log":
            path.unlink()
    for path in folder.rglob("*"):
        if path.is_file() and path.read_bytes().startswith(b"SQLite format 3"):
            # Rows that were deleted would otherwise take up most of the archive.
            with closing(sqlite3.connect(path)) as database:
                database.execute("VACUUM")
    for path in folder.rglob("*"):
        assert path.is_dir() or str(folder).encode() not in path.read_bytes(), path
    with tarfile.open(target := FIXTURES / f"{name}-1.tar.xz", "w:xz", preset=9) as archive:
        archive.add(folder, ".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
    print(sorted((path.stat().st_size, path.name) for path in folder.rglob("*"))[-8:])
    print(target.name, target.stat().st_size, flush=True)


def show_tails(folder):
    from offbeat.storage.checkpoints import Checkpoints
    from offbeat.storage.journal import Journal

    with tempfile.TemporaryDirectory() as scratch:
        for stream in Path(shutil.copytree(folder, f"{scratch}/copy")).glob("**/streams/*/checkpoints"):
            after = Journal(stream.parent).after(Checkpoints(stream.parent).newest().position)
            entries = [msgspec.msgpack.decode(data) for _, data in after]
            print(stream.parent.name, Counter(each.get("step", each)["type"] for each in entries))


def strings(rng, count):
    words = [rng.choices("ab", k=rng.randint(0, 7)) for _ in range(count)]
    return [{"key": "s", "symbols": word, "label": word.count("a") % 3 == 0} for word in words]


def daemon(folder, other):
    (folder / "offbeat.toml").write_text(CONFIG)
    shops, rng = {name: Shop(name == "logs") for name in ("orders", "frozen", "logs")}, random.Random(2)

    def start(stack, folder):
        broker = stack.enter_context(rig.Mosquitto(other))
        client = stack.enter_context(rig.Client(broker.port))
        running = stack.enter_context(rig.Daemon(folder, broker.url, "--config", folder / "offbeat.toml"))
        return running, {
            name: Live(
                [running],
                name,
                partial(client.send, topic=f"offbeat/in/{name}"),
                partial(client.records, out=f"offbeat/out/{name}"),
            )
            for name in (*shops, "labelled")
        }

    with ExitStack() as stack:
        running, sites = start(stack, folder)
        sites["labelled"].send(rig.lines(strings(rng, 300)))
        for name, shop in shops.items():
            history(shop, sites[name])
        for _ in range(2):
            assert running.stop() == 0
            running.start()
        sites["labelled"].send(rig.lines(strings(rng, 100)))
        for name, shop in shops.items():
            tail(shop, sites[name])
        time.sleep(1.5)
        ids = {name: [each["id"] for each in sites[name].heard("scores")] for name in shops}
        running.kill()
    for name, shop in shops.items():
        put(folder / "probes" / f"{name}.json", make_probes(shop))
    show_tails(folder)
    pack_up("daemon", folder)
    with ExitStack() as stack:
        sites = start(stack, shutil.copytree(folder, other / "copy"))[1]
        found = {name: said(sites[name].probe(format_1.probes(folder, name)), ids[name]) for name in shops}
        found["labelled"] = {"status": {name: sites["labelled"].status()[name] for name in (*COUNTS, "mutes")}}
    put(FIXTURES / "daemon-1.json", found)


def nats(folder, other):
    (folder / "offbeat.toml").write_text(f"{SHARED}retain = 0.1\n{TEXT}")
    shop = Shop(True)

    def start(stack, folder, server, client):
        team = stack.enter_context(nats_rig.Team(folder, server.url, 2, "--config", folder / "offbeat.toml"))
        return team, Live(team.workers, "default", client.send, client.records)

    with ExitStack() as stack:
        server = stack.enter_context(nats_rig.Server(folder))
        client = stack.enter_context(nats_rig.Client(server.url))
        team, site = start(stack, folder, server, client)
        # Or the server would drop these messages when the archive is a week old.
        for name in client.api("STREAM.NAMES")["streams"]:
            config = client.api(f"STREAM.INFO.{name}")["config"] | {"max_age": 0}
            assert "error" not in client.api(f"STREAM.UPDATE.{name}", **config)
        history(shop, site)
        time.sleep(3)
        assert team.stop() == [0, 0]
        assert start(stack, folder, server, client)[0].stop() == [0, 0]
        # As if the week that these are kept for had passed.
        for name in ("offbeat-in", "offbeat-default-log"):
            assert "error" not in client.api(f"STREAM.PURGE.{name}")
        team, site = start(stack, folder, server, client)
        tail(shop, site)
        time.sleep(3)
        team.signal(signal.SIGKILL)
        ids = [each["id"] for each in client.records("scores")]
        server.stop()
    put(folder / "probes" / "default.json", make_probes(shop))
    show_tails(folder)
    pack_up("nats", folder)
    with ExitStack() as stack:
        server = stack.enter_context(nats_rig.Server(copy := shutil.copytree(folder, other / "copy")))
        site = start(stack, copy, server, stack.enter_context(nats_rig.Client(server.url)))[1]
        put(FIXTURES / "nats-1.json", said(site.probe(format_1.probes(folder, "default")), ids))


def library(folder, _other):
    from offbeat.online import Batch, Engine, Settings
    from offbeat.online.commands import Command
    from offbeat.storage.packing import pack, unpack

    class Library:
        name = "library"

        def __init__(self):
            self.engine, self.records = Engine(Settings(window=3000, idle=7200)), []

        def keep(self, output):
            self.records += msgspec.to_builtins([*output.scores, *output.alerts, *output.incidents])

        def feed(self, _shop, messages):
            rows = [json.loads(line) for message in messages for line in message.splitlines()]
            keys, symbols, times, ends = ([row[name] for row in rows] for name in ("key", "symbol", "time", "end"))
            self.keep(self.engine.feed(Batch.of(keys, symbols, times=times, ends=ends)))

        def alerts(self, kind="alert"):
            return list({each["id"]: each for each in self.records if each["type"] == kind}.values())

        def command(self, body):
            self.keep(self.engine.command(msgspec.convert(body, Command)))

        def has_version(self):
            pass

        roll_back = compacted = has_version

    shop, site, later = Shop(False), Library(), Library()
    history(shop, site)
    tail(shop, site)
    (folder / "engine.state").write_bytes(pack(site.engine.state()))
    traffic = make_probes(shop)
    del traffic["after_rollbacks"]
    put(folder / "probes" / "engine.json", traffic)
    pack_up("library", folder)
    later.engine.restore(unpack((folder / "engine.state").read_bytes()))
    seen = format_1.SimpleNamespace(status=msgspec.to_builtins(later.engine.status()), versions=[])
    later.feed(shop, traffic["messages"])
    seen.old_alerts, seen.old_incidents, seen.alerts = site.alerts(), site.alerts("incident"), later.alerts()
    put(FIXTURES / "library-1.json", said(seen, [each["id"] for each in site.alerts("session")]))


def models(folder, _other):
    from offbeat.online.automata.kinds import KINDS, kind_of
    from offbeat.online.automata.machines import Nfa
    from offbeat.online.automata.strings import Strings
    from offbeat.online.learners import learn
    from offbeat.storage.models import save
    from tests.online.learners.targets import FOUR_ONES

    words = ["01", "1101", "", "1111", "011"]
    sample = Strings.of(words * 5, outputs=[word.translate({48: "x", 49: "y"}) for word in words] * 5)
    made = [learn(sample, name) for name in ("pdfa", "pst", "timed-pdfa", "edsm", "tail-merging", "spectral")]
    made += [learn(sample, "bayesian-merging"), learn(sample, "edsm", machine="moore"), FOUR_ONES]
    kinds = {kind_of(model): model for model in [*made, Nfa.of([(0, "0", 0), (0, "1", 0), (0, "1", 1)], [1])]}
    assert set(kinds) == set(KINDS)
    found = {"strings": [*words, "10", "0000"], "kinds": {}}
    for kind, model in kinds.items():
        save(model, folder / f"{kind}.model")
        found["kinds"][kind] = {"states": model.states, "scores": model.score(Strings.of(found["strings"]))}
    shop, reading = Shop(True), ["--key", r"re:request=(\S+)", "--complete"]
    shop.pumps_at = float("inf")
    (log := folder / "events.log").write_text(
        "".join(shop.healthy(100) + shop.order("first", "extra:coupon") + shop.wait(60))
    )
    assert rig.offbeat("learn", log, "-o", folder / "templates.model", *reading).returncode == 0
    faults = shop.order("stack", "extra:coupon") + shop.order("faulty", "skip:pay")
    log.write_text("".join(faults + shop.healthy(3) + shop.wait(60)))
    scored = rig.offbeat("score", folder / "templates.model", log, *reading).stdout
    found["templates"] = [json.loads(line) for line in scored.splitlines()]
    pack_up("models", folder)
    put(FIXTURES / "models-1.json", found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        globals()[sys.argv[1]](Path(first), Path(second))

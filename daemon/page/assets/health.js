// How a stream is doing: one line, whatever is wrong, and its figures over time.

const SPANS = { "5m": "5 min", "1h": "1 hour", "24h": "24 hours" };
const health = { span: "5m" };
const REJECTIONS = {
  syntax: "not in the stream's format", size: "too large", nesting: "nested too deeply",
  key: "no usable key", symbol: "no usable symbol", label: "no usable label",
};
const TROUBLES = {
  disconnected: "The broker cannot be reached. Messages wait there, and offbeat keeps trying.",
  stalled: "The journal cannot be written, so input has stopped. Make room on the disk.",
};

const total = (byName) => Object.values(byName).reduce((sum, count) => sum + count, 0);

/** A tone, a title, and a line more. */
function verdict(stream) {
  const { status } = stream;
  const open = [...stream.notices.values()].filter(isOpen);
  const read = `${counted(status.events, "event")} in ${counted(status.sessions, "session")}`;
  if (!status.events) {
    if (total(status.rejected)) return ["bad", "Input arrives, but none can be read", "offbeat parse shows how a sample of it is read."];
    return ["idle", "Waiting for events", `Publish to ${status.topics?.join(" or ")}, for example {"key": "order-1", "symbol": "login"}`];
  }
  if (status.warm_up < 1) {
    const progress = h("progress", { value: status.warm_up, "aria-label": "Warm-up" });
    return ["idle", `Warming up: ${percent(status.warm_up)}`, [progress, "Learning what is normal. Nothing alerts yet."]];
  }
  if (ANSWERS) {
    const incidents = [...stream.notices.values()].filter((notice) => notice.type === "incident").length;
    return [incidents ? "bad" : status.alerts ? "warn" : "good", `${counted(incidents, "incident")} and ${counted(status.alerts, "alert")}`, `${status.source}: ${read}`];
  }
  if (open.length) return ["bad", counted(open.length, "open incident"), h("a", { href: linkTo("incidents", open.at(-1).id) }, sentence(open.at(-1).summary))];
  return ["good", "No open incidents", `${read} so far`];
}

function notes({ state, behind, learning, rejected, last_rejection: last, dropped, receivers, overflowed }) {
  const causes = Object.entries(rejected).map(([cause, count]) => `${whole(count)} ${REJECTIONS[cause] ?? cause}`);
  return [
    TROUBLES[state] && ["bad", TROUBLES[state]],
    behind && ["warn", "Working through a backlog."],
    !learning && !ANSWERS && ["warn", "Learning is frozen. History has the button to resume."],
    causes.length > 0 && ["warn", `${counted(total(rejected), "record")} rejected: ${causes.join(", ")}. The latest: ${last}`],
    total(dropped) > 0 && ["bad", `Dropped, by where: ${counts(dropped)}.`],
    overflowed > 0 && ["warn", `${counted(overflowed, "event")} did not fit the alphabet. Do the symbols hold ids?`],
    ...Object.entries(receivers ?? {}).map(([name, { problem }]) => problem && ["bad", `The ${name} ${problem}.`]),
  ].filter(Boolean);
}

/** A point for each pair of neighbouring samples. A file is measured in events, since it may have no clock. */
function series(samples, measure) {
  return samples.slice(1).flatMap((now, at) => {
    const value = measure((name) => now[name] - samples[at][name], now);
    const label = ANSWERS ? `by event ${whole(now.events)}` : `at ${moment(now.time)}`;
    return Number.isFinite(value) ? [{ at: ANSWERS ? now.events : now.time, value: Math.max(value, 0), label }] : [];
  });
}

function tiles({ status, samples }) {
  const rates = series(samples, (grown) => grown("events") / grown("time"));
  const surprise = series(samples, (grown) => grown("bits") / grown("events"));
  const bits = (value) => value.toFixed(2);
  const mean = ANSWERS ? status.bits / status.events : surprise.at(-1)?.value;
  const allowed = status.false_alerts_per_day;
  const throughput = ANSWERS
    ? { title: "Events", figure: brief(status.events), note: `of ${counted(status.symbols, "kind")}`, format: brief }
    : { title: "Event rate", figure: brief(rates.at(-1)?.value ?? 0), note: `a second, of ${counted(status.symbols, "kind")}`, format: brief };
  const sessions = ANSWERS ? ["Sessions", status.sessions, "judged; the chart shows those open"] : ["Open sessions", status.open_sessions, `${brief(status.sessions)} judged`];
  return [
    { ...throughput, points: rates.length || !ANSWERS ? rates : series(samples, (_, now) => now.events), format: rates.length ? (rate) => `${brief(rate)}/s` : brief },
    { title: "Surprise", figure: Number.isFinite(mean) ? bits(mean) : "–", note: "bits an event", points: surprise, format: bits },
    { title: sessions[0], figure: brief(sessions[1]), note: sessions[2], points: series(samples, (_, now) => now.open_sessions), format: brief },
    {
      title: "Alerts", figure: brief(status.alerts), note: allowed && !ANSWERS ? `the budget allows ${brief(allowed)} a day` : "in all",
      points: series(samples, (grown) => grown("alerts")), format: whole, tone: "hot", bars: true,
    },
    total(status.rejected) > 0 && {
      title: "Rejected", figure: brief(total(status.rejected)), note: counts(status.rejected),
      points: series(samples, (grown) => grown("rejected")), format: whole, tone: "warm", bars: true,
    },
  ].filter(Boolean).map(tile);
}

function headline(tone, title, more) {
  const line = h("p", {}, more);
  // Only a change of title is read out: the figures after it change all the time.
  line.ariaLive = "off";
  patch($("headline"), [tone, title], () => [h(`h1.${tone}`, {}, title), h("p")]);
  if (!$("headline").lastChild.isEqualNode(line)) $("headline").lastChild.replaceWith(line);
}

function renderHealth(stream) {
  const said = notes(stream.status);
  headline(...verdict(stream));
  patch($("notes"), [JSON.stringify(said)], () => said.map(([tone, text]) => h(`p.note.${tone}`, {}, text)));
  segments($("spans"), ANSWERS ? {} : SPANS, health.span, (span) => refresh((health.span = span)));
  if (!$("tiles").querySelector("svg:hover")) patch($("tiles"), [stream.status, stream.samples], () => tiles(stream));
}

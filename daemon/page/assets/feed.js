// The lists of incidents and alerts, and what has been silenced.

const PAGE = 100;
const feed = { rows: PAGE };

const isOpen = (notice) => notice.type === "incident" && notice.state !== "resolved";
const linkTo = (section, id) => `#/${view.stream}/${section}/${encodeURIComponent(id)}`;
const kindTag = (record) => tag(record.kind ?? "drift", record.kind ?? "", KINDS[record.kind]);
const lineOf = (where) => (where.line ? `line ${whole(where.line)}` : "");

function stateTag(notice) {
  if (notice.type === "drift") return tag("now normal", "good");
  return isOpen(notice) ? tag("open", "bad") : tag("resolved", "good");
}

function row(section, record, top, side) {
  const href = linkTo(section, record.id);
  const current = view.section === section && view.id === record.id && "true";
  const heading = h("div.line", {}, top, h("span.spacer"), h("time.muted", {}, side));
  return h(`a.row.${isOpen(record) ? "open" : ""}`, { href, "data-key": href, "aria-current": current }, heading, h("p", {}, sentence(record.summary)));
}

function incidentRow(notice) {
  const size = notice.alerts > 0 && h("strong", {}, counted(notice.alerts, "alert"));
  return row("incidents", notice, [stateTag(notice), kindTag(notice), size], moment(notice.opened ?? notice.time));
}

function alertRow(stream, alert) {
  const accepted = stream.status.accepted.includes(alert.cause) && tag("accepted", "good");
  return row("alerts", alert, [kindTag(alert), h("strong.key", {}, clipped(alert.key, 80)), accepted], moment(alert.time) || lineOf(alert.where));
}

function matching(records) {
  const [words, kind] = [$("search").value.toLowerCase().split(/\s+/), $("kind").value];
  const text = (record) => [record.id, record.key, record.keys, record.summary, record.symbol].join(" ").toLowerCase();
  return [...records.values()].reverse().filter((record) => (!kind || record.kind === kind) && words.every((word) => !word || text(record).includes(word)));
}

function noAlerts(stream) {
  if (stream.alerts.size) return empty("No alert matches", "Clear the filter to see them all.");
  if (stream.status.warm_up < 1) return empty("No alerts yet", "Nothing can alert until warm-up ends.");
  return empty("No alerts", ANSWERS ? "Every session in the file looks normal." : "They appear here as they happen.");
}

function renderFeed(stream) {
  const { status } = stream;
  const inputs = [stream, stream.last, view.section, view.id, $("search").value, $("kind").value, feed.rows];
  const more = (left, noun) => left > 0 && button(`Show more (${counted(left, noun)})`, () => render((feed.rows += PAGE)), "quiet.more");
  patch($("incidents"), inputs, () => {
    const notices = matching(stream.notices).sort((a, b) => isOpen(b) - isOpen(a));
    const shown = notices.slice(0, feed.rows > PAGE ? feed.rows : 3);
    return notices.length > 0 && [h("h2", {}, "Incidents ", tag(whole(notices.length))), shown.map(incidentRow), more(notices.length - shown.length, "incident")];
  });
  patch($("alerts"), [...inputs, status.accepted.length, status.warm_up < 1], () => {
    const alerts = matching(stream.alerts);
    const left = status.alerts - stream.alerts.size;
    return [
      h("h2", {}, "Alerts ", tag(whole(alerts.length))),
      alerts.length ? alerts.slice(0, feed.rows).map((alert) => alertRow(stream, alert)) : noAlerts(stream),
      more(alerts.length - feed.rows, "alert") || (left > 0 && alerts.length > 0 && h("p.muted.more", {}, `${counted(left, "earlier alert")} not kept`)),
    ];
  });
  const mutes = Object.entries(status.mutes).map(([pattern, left]) => [pattern, duration(Math.max(left, 1))]);
  patch($("silenced"), [JSON.stringify(mutes)], () => mutes.length > 0 && [h("h2", {}, "Muted keys"), mutes.map(muteRow)]);
}

function muteRow([pattern, left]) {
  const lift = () => control("commands", { type: "mute", pattern, seconds: 0 }, `${pattern} is no longer muted.`);
  const action = !ANSWERS && h("button", { onclick: lift, "data-key": pattern }, "Unmute");
  return h("div.row.line", {}, h("strong.key", {}, pattern), h("span.muted", {}, `${left} left`), h("span.spacer"), action);
}

/** Opens the row after or before the one in view. */
function stepFeed(step) {
  const rows = [...document.querySelectorAll("#feed a.row")];
  const next = rows[rows.findIndex((each) => each.ariaCurrent) + step];
  next?.focus();
  next?.click();
}

function wireFeed() {
  $("kind").append(h("option", { value: "" }, "All kinds"), ...Object.keys(KINDS).map((kind) => h("option", {}, kind)));
  $("kind").options[0].value = "";
  $("search").oninput = $("kind").onchange = render;
}

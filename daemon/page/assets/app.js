// The address says what is in view: #/STREAM, then nothing, model, history[/VERSION], alerts/ID or incidents/ID.

import { get, keepSecret, redeem, secret, unlock } from "./api.js";
import { renderDetail } from "./detail.js";
import { renderDiagram, wireDiagram } from "./diagram.js";
import { $, button, h, patch, remembered, tag } from "./dom.js";
import { renderFeed, stepFeed, wireFeed } from "./feed.js";
import { TROUBLES, headline, health, renderHealth } from "./health.js";
import { ANSWERS, daemon, view } from "./state.js";
import { loadVersions, renderVersions } from "./versions.js";
import { moment } from "./words.js";

const TABS = { "": "Overview", model: "Model", history: "History" };
const DOTS = { good: "no open incident", idle: "no verdict", bad: "needs attention" };
const KEPT = ANSWERS ? Infinity : 2000;
/** Some kinds of alert concern no session, and so leave out its evidence. */
const NO_EVIDENCE = {
  key: "",
  recent: [],
  expected: [],
  normal: [],
  culprit: null,
  seen: null,
  usual: null,
  where: {},
};

function readAddress() {
  const [, stream = "", section = "", id = ""] = location.hash.split("/");
  const name = daemon.streams.has(stream) ? stream : [...daemon.streams.keys()][0];
  Object.assign(view, { stream: name, section, id, tab: Object.hasOwn(TABS, section) ? section : "" });
}

const newStream = (name) => ({
  name,
  last: 0,
  alerts: new Map(),
  notices: new Map(),
  samples: [],
  versions: [],
  drawn: null,
});

const withDefaults = (alert) => ({
  ...NO_EVIDENCE,
  ...Object.fromEntries(Object.entries(alert).filter(([, value]) => value !== null)),
});

async function loadRecords(stream) {
  const { last, records } = await get(`streams/${stream.name}/records?after=${stream.last}`);
  // The numbers go back only if the daemon now has another state folder.
  if (last < stream.last) return loadRecords(Object.assign(stream, newStream(stream.name)));
  for (const record of records) {
    const shelf = record.type === "alert" ? stream.alerts : stream.notices;
    shelf.delete(record.id);
    shelf.set(record.id, record.type === "alert" ? withDefaults(record) : record);
  }
  stream.last = last;
  const wanted = new Set([view.id, ...[...stream.notices.values()].map((notice) => notice.example)]);
  for (const id of stream.alerts.keys()) if (stream.alerts.size > KEPT && !wanted.has(id)) stream.alerts.delete(id);
}

async function load() {
  const statuses = await get("streams");
  daemon.streams = new Map(
    statuses.map((status) => [
      status.stream,
      Object.assign(daemon.streams.get(status.stream) ?? newStream(status.stream), { status }),
    ]),
  );
  readAddress();
  const stream = daemon.streams.get(view.stream);
  if (!stream || document.hidden) return;
  [stream.samples] = await Promise.all([
    get(`streams/${stream.name}/history?span=${health.span}`),
    loadRecords(stream),
  ]);
  if (!stream.drawing && stream.drawn !== stream.status.model_version) loadModel(stream);
  if (view.tab === "history") await loadVersions(stream);
}

/** A large model takes a while, for which alerts do not wait. */
async function loadModel(stream) {
  [stream.drawing, stream.drawn] = [true, stream.status.model_version];
  try {
    stream.model = await get(`streams/${stream.name}/model`);
  } catch (error) {
    if (error.status !== 500) stream.drawn = null;
  }
  stream.drawing = false;
  render();
}

/** Loads take turns, so that an older answer never replaces a newer one. */
export function refresh() {
  const attempt = () =>
    load().then(
      () => null,
      (error) => error.message,
    );
  return (daemon.work = daemon.work
    .then(attempt)
    .then((problem) => render((daemon.problem = problem)))
    .catch(reportError));
}

function renderHeader(stream) {
  const statuses = [...daemon.streams.values()].map((each) => each.status);
  const open = statuses.reduce((sum, status) => sum + status.open_incidents, 0);
  document.title = ANSWERS
    ? `${stream.status.source} · offbeat`
    : `${open ? `(${open}) ` : ""}${stream.name} · offbeat`;
  const link = (href, isCurrent, ...label) =>
    h("a", { href, "data-key": href, "aria-current": isCurrent && "page" }, label);
  const tones = statuses.map((status) =>
    status.open_incidents || TROUBLES[status.state] ? "bad" : status.warm_up < 1 || status.worker > 0 ? "idle" : "good",
  );
  patch(
    $("streams"),
    [stream, tones.join(), view.tab],
    () =>
      !ANSWERS &&
      statuses.map(({ stream: name }, at) =>
        link(
          `#/${name}/${view.tab}`,
          name === stream.name,
          h(`span.dot.${tones[at]}`, { role: "img", "aria-label": DOTS[tones[at]], title: DOTS[tones[at]] }),
          name,
        ),
      ),
  );
  patch($("tabs"), [stream, view.tab], () =>
    Object.entries(TABS).map(([tab, label]) => link(`#/${stream.name}/${tab}`, tab === view.tab, label)),
  );
  const state = ANSWERS
    ? `Report of ${moment(stream.status.time)}`
    : daemon.problem
      ? "not answering"
      : stream.status.state;
  patch($("state"), [state], () =>
    tag(state === "online" ? "live" : state, ANSWERS ? "" : state === "online" ? "good" : "bad"),
  );
  patch(
    $("lock"),
    [secret],
    () =>
      !ANSWERS &&
      (secret ? button("Lock controls", () => keepSecret(null), "quiet") : button("Unlock controls", unlock, "quiet")),
  );
}

export function render() {
  const stream = daemon.streams.get(view.stream);
  $("panes").hidden = !stream;
  document.body.classList.toggle("stale", Boolean(daemon.problem));
  if (stream) renderHeader(stream);
  if (daemon.problem)
    return headline("bad", "The daemon is not answering", "What you see may be out of date. The page keeps trying.");
  if (!stream)
    return headline(
      "idle",
      "Starting",
      "The daemon is recovering its state. Its first start also compiles, which takes about a minute.",
    );
  const hasDetail =
    view.tab === "history" ? stream.versions.length > 0 : ["alerts", "incidents"].includes(view.section);
  document.body.dataset.tab = view.tab;
  [$("feed").hidden, $("versions").hidden, $("detail").hidden] = [view.tab !== "", view.tab !== "history", !hasDetail];
  renderHealth(stream);
  if (view.tab === "") renderFeed(stream);
  if (view.tab === "history") renderVersions(stream);
  const comparison = view.tab === "history" && stream.comparison?.events ? stream.comparison : null;
  renderDiagram(stream, view.tab === "" && hasDetail ? renderDetail(stream) : null, comparison);
}

/** A link's ticket is taken out of the address at once. Nothing else in an address makes the page act. */
async function navigate() {
  const ticket = !ANSWERS && location.hash.match(/^#unlock=([\w-]+)$/)?.[1];
  if (ticket) {
    history.replaceState(null, "", "#/");
    await redeem(ticket);
  }
  readAddress();
  if (daemon.streams.get(view.stream)?.last) render();
  await refresh();
  if (view.id) $("detail").scrollIntoView({ block: "nearest" });
}

function onKey(event) {
  if (
    event.defaultPrevented ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.target.closest("input, select, dialog")
  )
    return;
  const keys = {
    "/": () => $("search").focus(),
    j: () => stepFeed(1),
    k: () => stepFeed(-1),
    Escape: () => (location.hash = `#/${view.stream}`),
  };
  if (view.tab === "model") keys["/"] = () => $("find").focus();
  if ((view.tab !== "" && event.key !== "/") || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

function wireTheme() {
  const { style } = document.documentElement;
  style.colorScheme = remembered("offbeat-theme") ?? "";
  $("theme").onclick = () => {
    const isDark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = remembered("offbeat-theme", isDark ? "light" : "dark");
  };
}

wireTheme();
wireFeed();
wireDiagram();
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
addEventListener("resize", render);
document.addEventListener("visibilitychange", refresh);
await navigate();
while (!ANSWERS) {
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? 10000 : 1000));
  await refresh();
}

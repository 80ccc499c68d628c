// The model, drawn.

const MODES = { events: "Events", states: "States" };
const LEGENDS = {
  taken: "this session", culprit: "unlikely step", expected: "expected",
  added: "new", removed: "gone", shifted: "changed",
};
const SMALLEST_LEGIBLE = 0.7;
const drawing = { mode: "events", size: null, zoom: null, subject: null, nodes: [] };
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `500 ${size}px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(visible(text)).width;
}

/** Two lines at most, broken at the space nearest to the middle. */
function wrapped(text) {
  const short = clipped(text, 64);
  if (short.length <= 32) return [short];
  const spaces = [...short.matchAll(/ /g)].map((found) => found.index);
  const miss = (at) => Math.abs(at - short.length / 2);
  const cut = spaces.sort((a, b) => miss(a) - miss(b))[0];
  return cut && miss(cut) < 12 ? [short.slice(0, cut), short.slice(cut + 1)] : [short.slice(0, 32), short.slice(32)];
}

function measure(node, loop) {
  const [heading, message] = parts(node.symbol);
  Object.assign(node, { heading: clipped(heading, 38), lines: wrapped(message), margin: loop ? 30 + textWidth(linkLabel(loop), 11) : 0 });
  node.width = Math.max(40, textWidth(node.heading, 10), ...node.lines.map((line) => textWidth(line, 13))) + 24;
  node.height = 12 + 16 * node.lines.length + (heading ? 13 : 0);
}

function linkLabel(link) {
  const symbols = link.edges.map((edge) => edge.symbol);
  const isPlain = symbols.every((symbol) => symbol === link.to.symbol);
  const name = isPlain ? "" : shortName(symbols[0], 18) + (symbols.length > 1 ? ` +${symbols.length - 1}` : "");
  const chance = link.probability === undefined || link.probability >= 0.995 ? "" : percent(link.probability);
  return `${name} ${chance}`.trim();
}

function drawNode(node, isolate) {
  const top = -node.height / 2 + 6 + (node.heading ? 13 : 0);
  const isMark = node.symbol === START || node.symbol === END;
  const attributes = { transform: `translate(${node.x} ${node.y})`, tabindex: -1, role: "img", "aria-label": node.symbol };
  const events = { onpointerenter: () => isolate(node), onfocus: () => isolate(node), onpointerleave: () => isolate(), onblur: () => isolate() };
  return svg(
    `g.node.${node.mark ?? ""}.${node.ghost ? "ghost" : ""}.${isMark ? "mark" : ""}`,
    { ...attributes, ...events },
    svg("rect", { x: -node.width / 2, y: -node.height / 2, width: node.width, height: node.height, rx: isMark ? 14 : 7 }),
    node.heading && svg("text.heading", { y: top - 3 }, node.heading),
    node.lines.map((line, at) => svg("text", { y: top + 12.5 + 16 * at }, line)),
  );
}

/** Its path, its arrowhead, and the places where its label could go. */
function course(link) {
  if (link.from === link.to) {
    const [x, y] = [link.from.x + link.from.width / 2, link.from.y];
    const spots = [[x + 25 + textWidth(linkLabel(link), 11) / 2, y]];
    return { d: `M${x} ${y - 7}c26 -12 26 22 6 14`, head: `M${x} ${y + 5}l9 -2l-2.5 9z`, spots };
  }
  const points = link.points.map((point) => [...point]);
  const [[x, y], back] = [points.at(-1), link.upward ? 7 : -7];
  points.at(-1)[1] += back;
  const curves = points.slice(1).map(([x2, y2], at) => {
    const [x1, y1] = points[at];
    return `C${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2} ${x2} ${y2}`;
  });
  const [[x1, y1], [x2, y2]] = points;
  const spots = [0.5, 0.75, 0.3].map((t) => [x1 + (x2 - x1) * t * t * (3 - 2 * t), y1 + (y2 - y1) * (1.5 * t * (1 - t) + t ** 3)]);
  return { d: `M${points[0].join(" ")}${curves.join("")}`, head: `M${x} ${y}l-4.5 ${back * 1.15}h9z`, spots };
}

/** A label that would cover an earlier one shows only while its node is pointed at. */
function drawLink(link, taken) {
  const [{ d, head, spots }, text] = [course(link), linkLabel(link)];
  const kind = `${link.mark ?? ""}.${link.edges.length ? "" : "ghost"}`;
  const width = link.mark ? 2.2 : 0.8 + 2.4 * (link.probability ?? 0.3);
  const line = svg(`g.link.${kind}`, { "--width": width }, svg("path", { d }), svg("path.head", { d: head }));
  if (!text) return [line];
  const half = textWidth(text, 11) / 2 + 2;
  const free = spots.find(([x, y]) => taken.every((other) => Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > 11));
  const [x, y] = free ?? spots[0];
  if (free) taken.push({ x, y, half });
  return [line, svg(`text.label.${kind}.${free ? "" : "crowded"}`, { x, y: y + 4 }, text)];
}

function drawSketch({ nodes, links }) {
  for (const node of nodes) measure(node, links.find((link) => link.from === node && link.to === node));
  const heaviest = Math.max(...links.map((link) => link.weight), 1e-9);
  links.forEach((link) => (link.weight /= heaviest));
  const size = layOut(nodes, links.filter((link) => link.from !== link.to));
  const picture = svg("svg", { viewBox: `0 0 ${size.width} ${size.height}` });
  const isolate = (node) => {
    picture.classList.toggle("isolating", Boolean(node));
    const near = links.filter((link) => link.from === node || link.to === node);
    const lit = new Set(near.flatMap((link) => [...link.elements, link.from.element, link.to.element]));
    for (const element of picture.children) element.classList.toggle("lit", lit.has(element));
    $("inspector").replaceChildren(...content(node ? inspection(node) : legend(links)));
  };
  const taken = [];
  links.sort((a, b) => Boolean(b.mark) - Boolean(a.mark) || b.weight - a.weight);
  links.forEach((link) => (link.elements = drawLink(link, taken)));
  nodes.forEach((node) => (node.element = drawNode(node, isolate)));
  picture.append(...content([links.toReversed().map((link) => link.elements[0]), nodes.map((node) => node.element), links.map((link) => link.elements[1])]));
  Object.assign(drawing, { size, nodes: nodes.toSorted((a, b) => a.y - b.y || a.x - b.x) });
  isolate();
  return picture;
}

function legend(links) {
  const marks = Object.keys(LEGENDS).filter((mark) => links.some((link) => link.mark === mark));
  return marks.length > 0 && h("div.legend", {}, marks.map((mark) => h(`span.${mark}`, {}, LEGENDS[mark])));
}

function inspection(node) {
  const edges = node.out.flatMap((link) => link.edges).sort((a, b) => b.share - a.share);
  const context = node.context?.length > 1 && `, after ${node.context.slice(0, -1).map((symbol) => shortName(symbol, 30)).join(" › ")}`;
  const next = edges.slice(0, 4).map((edge) => `${shortName(edge.symbol, 40)} ${edge.probability === null ? "" : percent(edge.probability)}`);
  return h(
    "div.inspection",
    {},
    h("strong", {}, clipped(node.symbol, 400)),
    h("div.muted", {}, node.ghost ? "Not among what the model usually sees here" : node.id >= 0 && `${percent(node.share)} of all steps`, context),
    next.length > 0 && h("div", {}, "Next: ", next.join(" · "), edges.length > 4 && ` · ${edges.length - 4} more`),
  );
}

const fitting = () => Math.min(($("canvas").offsetWidth - 4) / drawing.size.width, ($("canvas").offsetHeight - 4) / drawing.size.height, 1.25);

/** Keeps a point of the drawing in the middle: by default, the one that is there. */
function zoomTo(zoom, centre) {
  const [canvas, picture] = [$("canvas"), $("canvas").querySelector("svg")];
  if (!picture) return;
  const middle = [canvas.clientWidth / 2, canvas.clientHeight / 2];
  centre ??= { x: (canvas.scrollLeft + middle[0]) / drawing.zoom, y: (canvas.scrollTop + middle[1]) / drawing.zoom };
  drawing.zoom = Math.min(Math.max(zoom, 0.02), 3);
  for (const side of ["width", "height"]) picture.setAttribute(side, drawing.size[side] * drawing.zoom);
  canvas.scrollTo(centre.x * drawing.zoom - middle[0], centre.y * drawing.zoom - middle[1]);
}

function renderDiagram(stream, alert, comparison) {
  const [canvas, level] = [$("canvas"), $("level").valueAsNumber];
  const mode = comparison ? "events" : drawing.mode;
  const graph = comparison?.events ?? stream.model?.[mode];
  const { warm_up: warm, events } = stream.status;
  $("diagram-title").textContent = comparison ? "What changed" : alert ? "Its path" : "What normally happens";
  segments($("modes"), comparison || !graph ? {} : MODES, mode, (chosen) => render((drawing.mode = chosen)));
  $("diagram").classList.toggle("blank", !graph);
  const subject = [stream.name, view.tab, view.id, mode, level, canvas.offsetWidth, canvas.offsetHeight].join();
  const scrolled = [canvas.scrollLeft, canvas.scrollTop];
  let focus = null;
  patch(canvas, [graph, alert, subject, warm < 1, events > 0], () => {
    if (!graph) return empty("No model yet", warm < 1 ? "It is drawn when warm-up ends." : "It is being drawn.");
    const sketch = new Sketch(graph, mode === "events");
    if (alert) sketch.markAlert(alert);
    if (comparison) sketch.markShifts(comparison.shifts);
    const shown = sketch.folded(LEVELS[level]);
    const count = shown.nodes.filter((node) => node.id >= 0 && !node.ghost).length;
    const hidden = sketch.links.length - shown.links.length;
    $("folded").textContent = `${count} of ${counted(graph.size, mode.slice(0, -1))}${hidden ? `, ${counted(hidden, "rare step")} folded` : ""}`;
    focus = sketch.focus ?? sketch.start;
    return drawSketch(shown);
  });
  if (!focus) return;
  // A newer model of the same thing must not move what the operator is looking at.
  if (subject !== drawing.subject) zoomTo(Math.max(fitting(), SMALLEST_LEGIBLE), focus);
  else zoomTo(drawing.zoom, { x: (scrolled[0] + canvas.clientWidth / 2) / drawing.zoom, y: (scrolled[1] + canvas.clientHeight / 2) / drawing.zoom });
  drawing.subject = subject;
}

function wireDiagram() {
  const canvas = $("canvas");
  $("level").oninput = render;
  $("zoom-in").onclick = () => zoomTo(drawing.zoom * 1.25);
  $("zoom-out").onclick = () => zoomTo(drawing.zoom / 1.25);
  $("zoom-fit").onclick = () => zoomTo(fitting());
  canvas.onpointermove = (event) => event.buttons && event.pointerType === "mouse" && canvas.scrollBy(-event.movementX, -event.movementY);
  canvas.onkeydown = (event) => {
    const at = drawing.nodes.findIndex((node) => node.element === event.target);
    const step = (at < 0 ? { Enter: 1 } : { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 })[event.key];
    if (step) drawing.nodes[at + step]?.element.focus();
    else if (event.key === "Escape" && at >= 0) canvas.focus();
    else return;
    event.preventDefault();
  };
}

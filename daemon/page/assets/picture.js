// A sketch as SVG. A link is as wide as it is probable, and as dark as it is busy.

import { toggleFold } from "./diagram.js";
import { $, content, h, svg, visible } from "./dom.js";
import { byWeight, chanceOf } from "./graph.js";
import { layOut } from "./layout.js";
import { END, START, clipped, nickname, parts, percent, shortName } from "./words.js";

const LEGENDS = {
  taken: "this session",
  culprit: "unlikely here",
  expected: "expected",
  added: "new",
  removed: "gone",
  shifted: "changed",
};
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `500 ${size}px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(visible(text)).width;
}

/** Lines of about equal length, broken at spaces where there are any. */
function wrapped(text, columns) {
  const short = clipped(text, Math.round(2.4 * columns));
  const even = Math.ceil(short.length / Math.ceil(short.length / (columns + 4))) + 5;
  const width = Math.min(Math.max(even || 1, ...short.split(" ").map((word) => word.length)), columns + 10);
  return short.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{1,${width}}`, "gsu")) ?? [short];
}

function measure(node, loop, columns) {
  const [heading, message] = parts(node.symbol);
  Object.assign(node, { heading: clipped(heading, columns + 6), lines: wrapped(message, columns) });
  node.margin = loop ? 22 + textWidth(loop.label, 11) : 0;
  node.width = Math.max(textWidth(node.heading, 10.5), ...node.lines.map((line) => textWidth(line, 13)), 24) + 26;
  node.height = 12 + 16 * node.lines.length + (heading ? 13 : 0);
}

/** A link is named only by symbols that the box it leads to does not show. */
function linkLabel(link, others) {
  const symbols = link.edges.filter((edge) => edge.share >= link.edges[0].share / 20).map((edge) => edge.symbol);
  const isPlain = symbols.every((symbol) => symbol === link.to.symbol);
  const name = isPlain ? "" : nickname(symbols[0], others) + (symbols.length > 1 ? ` +${symbols.length - 1}` : "");
  const chance = link.probability === undefined || link.probability >= 0.995 ? "" : percent(link.probability);
  return `${name} ${chance}`.trim();
}

function drawNode(node, folded, isolate) {
  const [right, bottom] = [node.width / 2, node.height / 2];
  const top = -bottom + 6 + (node.heading ? 13 : 0);
  const isMark = node.symbol === START || node.symbol === END;
  const [point, leave] = [() => isolate(node), () => isolate()];
  const badge = [svg("rect", { x: -11, y: -7, width: 22, height: 14, rx: 7 }), svg("text", { y: 3.5 }, `+${folded}`)];
  return svg(
    `g.node.${node.mark ?? ""}.${node.ghost ? "ghost" : ""}.${isMark ? "mark" : ""}`,
    {
      transform: `translate(${node.x} ${node.y})`,
      tabindex: -1,
      role: "button",
      "aria-label": node.symbol,
      "data-key": `node ${node.id}`,
      ...{ onpointerenter: point, onfocus: point, onpointerleave: leave, onblur: leave },
      onclick: () => toggleFold(node),
    },
    svg("rect", { x: -right, y: -bottom, width: node.width, height: node.height, rx: isMark ? 14 : 7 }),
    node.heading && svg("text.heading", { y: top - 2 }, node.heading),
    node.lines.map((line, at) => svg("text", { y: top + 12.5 + 16 * at }, line)),
    folded > 0 && svg("g.badge", { transform: `translate(${-right + 1} ${bottom - 1})` }, badge),
  );
}

/** Its path, its arrowhead, and the places where its label could go. */
function course(link) {
  if (link.from === link.to) {
    const [x, y] = [link.from.x + link.from.width / 2, link.from.y];
    const spots = [[x + 24 + textWidth(link.label, 11) / 2, y]];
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
  const along = (t) => [x1 + (x2 - x1) * t * t * (3 - 2 * t), y1 + (y2 - y1) * (1.5 * t * (1 - t) + t ** 3)];
  const spots = [0.5, 0.78, 0.28].map(along);
  if (points.length > 2) spots.push([x2, (y2 + points[2][1]) / 2]);
  return { d: `M${points[0].join(" ")}${curves.join("")}`, head: `M${x} ${y}l-4.5 ${back * 1.15}h9z`, spots };
}

/** A label that would cover an earlier one shows only while its node is pointed at. */
function drawLink(link, heaviest, taken) {
  const [{ d, head, spots }, text] = [course(link), link.label];
  const kind = `${link.mark ?? ""}.${link.edges.length ? "" : "ghost"}`;
  const look = {
    "--width": link.mark ? 2.2 : 0.9 + 2.2 * (link.probability ?? 0.3),
    "--busy": `${100 * Math.sqrt(link.weight / heaviest)}%`,
  };
  const line = svg(`g.link.${kind}`, look, svg("path", { d }), svg("path.head", { d: head }));
  if (!text) return [line];
  const half = textWidth(text, 11) / 2 + 2;
  const isFree = ([x, y]) =>
    taken.every((other) => Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > other.high + 5);
  const free = spots.find(isFree);
  const [x, y] = free ?? spots[0];
  if (free) taken.push({ x, y, half, high: 6 });
  return [line, svg(`text.label.${kind}.${free ? "" : "crowded"}`, { x, y: y + 4 }, text)];
}

/** Lays out and draws {nodes, links}, and gives it its size. A box counts the likely steps that are folded away. */
export function drawSketch(shown, columns) {
  const isLoop = (link) => link.from === link.to;
  const loops = shown.links.filter(isLoop);
  const symbols = [...new Set(shown.nodes.map((node) => node.symbol))];
  for (const link of shown.links) link.label = linkLabel(link, symbols);
  for (const node of shown.nodes)
    measure(
      node,
      loops.find((link) => link.from === node),
      columns,
    );
  Object.assign(
    shown,
    layOut(
      shown.nodes,
      shown.links.filter((link) => !isLoop(link)),
    ),
  );
  const { nodes, size } = shown;
  const links = [...shown.links, ...loops].sort((a, b) => Boolean(b.mark) - Boolean(a.mark) || byWeight(a, b));
  const picture = svg("svg", { viewBox: `0 0 ${size.width} ${size.height}` });
  const isolate = (node) => {
    picture.classList.toggle("isolating", Boolean(node));
    const near = links.filter((link) => link.from === node || link.to === node);
    const lit = new Set([
      node?.element,
      ...near.flatMap((link) => [...link.elements, link.from.element, link.to.element]),
    ]);
    for (const element of picture.children) element.classList.toggle("lit", lit.has(element));
    $("inspector").replaceChildren(...content(node && inspection(node)));
  };
  const heaviest = Math.max(...links.map((link) => link.weight), 1e-9);
  const taken = nodes.map(({ x, y, width, height }) => ({ x, y, half: width / 2, high: height / 2 }));
  for (const link of links) link.elements = drawLink(link, heaviest, taken);
  for (const node of nodes) {
    const folded = node.out.filter((link) => !link.elements && chanceOf(link) >= 0.01);
    node.element = drawNode(node, folded.length, isolate);
  }
  const [lines, labels] = [0, 1].map((part) => links.toReversed().map((link) => link.elements[part]));
  picture.append(...content([lines, nodes.map((node) => node.element), labels]));
  $("legend").replaceChildren(...legend(links));
  isolate();
  return picture;
}

function legend(links) {
  const marks = Object.keys(LEGENDS).filter((mark) => links.some((link) => link.mark === mark));
  return marks.map((mark) => h(`span.${mark}`, {}, LEGENDS[mark]));
}

function inspection(node) {
  const edges = node.out.flatMap((link) => link.edges).sort((a, b) => b.share - a.share);
  const before = node.context?.slice(0, -1).map((symbol) => shortName(symbol, 30));
  const share = node.ghost ? "Not among what the model usually sees here" : `About ${percent(node.share)} of all steps`;
  const next = (edge) =>
    h(
      "li",
      {},
      h("span.bits", {}, edge.probability === null ? "→" : percent(edge.probability)),
      shortName(edge.symbol, 60),
    );
  return h(
    "div.inspection",
    {},
    h("strong", {}, clipped(node.symbol, 400)),
    node.symbol !== START && h("div.muted", {}, share, before?.length > 0 && `, after ${before.join(" › ")}`),
    h("ul", {}, edges.slice(0, 5).map(next), edges.length > 5 && h("li.muted", {}, `and ${edges.length - 5} more`)),
  );
}

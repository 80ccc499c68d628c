// A layered drawing of a directed graph, from the top down, after Sugiyama, Tagawa and Toda (1981).
// Where that would be a tangle, the layers follow the heaviest tree alone, and links that reach far are left out.

import { byWeight, chanceOf } from "./graph.js";
import { END } from "./words.js";

const GAP = { box: 28, line: 13, layer: 32 };
const FAR = 2;

/**
 * Gives each node {width, height, margin} its centre, and each link {from, to, weight, isWanted} its points.
 * Returns the nodes and links that are to be drawn, and their size.
 */
export function layOut(nodes, links) {
  nodes = splitEnd(nodes, links);
  rank(nodes, orient(nodes, links));
  const span = (link) => Math.abs(link.to.rank - link.from.rank);
  if (links.reduce((bends, link) => bends + span(link) - 1, 0) > 1.5 * nodes.length + 30) {
    const frame = new Set([...spanning(nodes[0], links), ...links.filter((link) => link.isWanted)]);
    rank(nodes, orient(nodes, [...frame]));
    links = links.filter((link) => frame.has(link) || (span(link) > 0 && span(link) <= FAR && nodes.length < 60));
    for (const link of links) link.upward = link.to.rank < link.from.rank;
  }
  const layers = chain(nodes, links);
  untangle(layers);
  const size = place(layers);
  for (const link of links) {
    link.points = link.chain.flatMap((node, at) => [
      ...(at ? [[port(node, node.above, link), node.y - (node.height || node.band) / 2]] : []),
      ...(at && node.height ? [] : [[port(node, node.below, link), node.y + (node.height || node.band) / 2]]),
    ]);
    if (link.upward) link.points.reverse();
  }
  return { nodes, links, size };
}

/** Where sessions end in many places, each gets an end of its own instead of a long line. */
function splitEnd(nodes, links) {
  const ending = links.filter((link) => link.to.symbol === END);
  if (ending.length <= 4) return nodes;
  for (const link of ending) link.to = { ...link.to, mark: link.mark && link.to.mark };
  return [...nodes.filter((node) => node.symbol !== END), ...ending.map((link) => link.to)];
}

/** The links that reach every node from the first one by the heaviest ways, in the order of reaching them. */
export function spanning(first, links) {
  const [reached, tree] = [new Set([first]), []];
  const heaviest = links.toSorted(byWeight);
  for (let link; (link = heaviest.find(({ from, to }) => reached.has(from) && !reached.has(to)));) {
    reached.add(link.to);
    tree.push(link);
  }
  return tree;
}

/** Marks as upward the links that would close a cycle, sparing the heavy ones. Returns each node's successors. */
function orient(nodes, links) {
  const next = new Map(nodes.map((node) => [node, []]));
  const reaches = (from, to) => {
    const seen = new Set([from]);
    for (const node of seen) next.get(node).forEach((each) => seen.add(each));
    return seen.has(to);
  };
  for (const link of new Set([...spanning(nodes[0], links), ...links.toSorted(byWeight)])) {
    link.upward = link.to === nodes[0] || reaches(link.to, link.from);
    next.get(link.upward ? link.to : link.from).push(link.upward ? link.from : link.to);
  }
  return next;
}

function rank(nodes, next) {
  const [order, seen] = [[], new Set()];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    next.get(node).forEach(visit);
    order.push(node);
    node.rank = 0;
  };
  nodes.forEach(visit);
  for (const node of order.reverse()) for (const each of next.get(node)) each.rank = Math.max(each.rank, node.rank + 1);
}

/** Puts a bend into each layer that a link passes, so that every tie joins neighbouring layers. */
function chain(nodes, links) {
  const layers = [];
  const seat = (node) => {
    (layers[node.rank] ??= []).push(Object.assign(node, { above: [], below: [] }));
    return node;
  };
  const heaviest = Math.max(...links.map((link) => link.weight), 1e-9);
  nodes.forEach(seat);
  for (const link of links) {
    const [top, bottom] = link.upward ? [link.to, link.from] : [link.from, link.to];
    const bend = (_, at) => seat({ rank: top.rank + 1 + at, width: 0, height: 0, margin: 0 });
    link.chain = [top, ...Array.from({ length: bottom.rank - top.rank - 1 }, bend), bottom];
    link.chain.slice(1).forEach((lower, at) => {
      const upper = link.chain[at];
      // Long links are kept straight, and heavy ones upright.
      const pull = upper.height || lower.height ? 0.05 + 12 * chanceOf(link) * Math.sqrt(link.weight / heaviest) : 3;
      upper.below.push({ node: lower, link, pull });
      lower.above.push({ node: upper, link, pull });
    });
  }
  return layers;
}

/** Orders each layer by where its nodes' neighbours are, and keeps the sweep with the fewest crossings. */
function untangle(layers) {
  const number = (layer) => layer.forEach((node, at) => (node.x = (at + 0.5) / layer.length));
  let [best, fewest] = [null, Infinity];
  layers.forEach(number);
  for (let sweep = 0; sweep < 12; sweep++) {
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      for (const node of layer) {
        const ties = sweep % 2 ? node.below : node.above;
        const sum = (term) => ties.reduce((total, tie) => total + term(tie) * (0.1 + chanceOf(tie.link)), 0);
        if (ties.length) node.x = sum((tie) => tie.node.x) / sum(() => 1);
      }
      number(layer.sort((a, b) => a.x - b.x));
    }
    for (const layer of layers) swapNeighbours(layer, number);
    const count = layers.reduce((sum, layer) => sum + crossings(layer), 0);
    if (count < fewest) [best, fewest] = [layers.map((layer) => [...layer]), count];
  }
  layers.splice(0, layers.length, ...best);
}

/** Swaps any two neighbours whose ties would cross less the other way round. */
function swapNeighbours(layer, number) {
  const crossed = (left, right) =>
    ["above", "below"].flatMap((side) =>
      left[side].flatMap((one) => right[side].filter((other) => one.node.x > other.node.x)),
    ).length;
  for (let at = 1; at < layer.length; at++) {
    const [left, right] = [layer[at - 1], layer[at]];
    if (crossed(left, right) > crossed(right, left)) [layer[at - 1], layer[at]] = [right, left];
  }
  number(layer);
}

function crossings(layer) {
  const ends = layer.flatMap((node) => node.below.map((tie) => tie.node.x).sort((a, b) => a - b));
  let count = 0;
  for (let at = 1; at < ends.length; at++) for (let before = 0; before < at; before++) count += ends[before] > ends[at];
  return count;
}

function place(layers) {
  const nodes = layers.flat();
  nodes.forEach((node) => (node.x = 0));
  for (let sweep = 0; sweep < 120; sweep++) {
    // Least squares leaves every link a little aslant. As the slack shrinks, the near-upright ones snap upright.
    for (const layer of sweep % 2 ? layers.toReversed() : layers) settle(layer, 2000 * 0.93 ** sweep);
  }
  const left = nodes.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity) - 40;
  let top = 16;
  for (const layer of layers) {
    const band = Math.max(...layer.map((node) => node.height));
    for (const node of layer) Object.assign(node, { x: node.x - left, y: top + band / 2, band });
    const swing = Math.max(
      0,
      ...layer.flatMap((node) => node.below.map((tie) => Math.abs(tie.node.x - left - node.x))),
    );
    top += band + GAP.layer + Math.min(swing / 14, 50);
  }
  const width = nodes.reduce((most, node) => Math.max(most, node.x + node.width / 2 + node.margin), 0) + 40;
  return { width, height: top - GAP.layer + 16 };
}

/** Moves a layer's nodes as near to their neighbours as they can get in order, by pooling those that would overlap. */
function settle(layer, slack) {
  const pools = [];
  let offset = 0;
  layer.forEach((node, at) => {
    const before = layer[at - 1];
    if (before)
      offset += (before.width + node.width) / 2 + before.margin + (before.height || node.height ? GAP.box : GAP.line);
    const pool = { members: [[node, offset]], pull: 1e-9, sum: 1e-9 * (node.x - offset) };
    for (const tie of [...node.above, ...node.below]) {
      const pull = tie.pull / (slack + Math.abs(tie.node.x - node.x));
      pool.pull += pull;
      pool.sum += pull * (tie.node.x - offset);
    }
    while (pools.length && pools.at(-1).sum / pools.at(-1).pull > pool.sum / pool.pull) {
      const left = pools.pop();
      left.members.push(...pool.members);
      Object.assign(pool, { members: left.members, pull: left.pull + pool.pull, sum: left.sum + pool.sum });
    }
    pools.push(pool);
  });
  for (const pool of pools) for (const [node, shift] of pool.members) node.x = pool.sum / pool.pull + shift;
}

/** Where a link meets a node. Ties fan out in the order of their other ends, around the straightest. */
function port(node, ties, link) {
  const fan = ties.toSorted((a, b) => a.node.x - b.node.x);
  const miss = (tie) => Math.abs(tie.node.x - node.x);
  const straightest = fan.reduce((best, tie) => (miss(tie) < miss(best) ? tie : best));
  const centre = miss(straightest) < 12 ? fan.indexOf(straightest) : (fan.length - 1) / 2;
  const step = Math.min(26, (0.38 * node.width) / Math.max(centre, fan.length - 1 - centre, 1));
  return node.x + (fan.findIndex((tie) => tie.link === link) - centre) * step;
}

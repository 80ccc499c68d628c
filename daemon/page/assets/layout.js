// A layered drawing of a directed graph, from the top down, after Sugiyama, Tagawa and Toda (1981).

const GAP = { box: 26, line: 12, layer: 34 };

/** Gives each node {width, height, margin} its centre and each link {from, to, weight} its points. Returns the size. */
function layOut(nodes, links) {
  rank(nodes, orient(nodes, links));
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
  return size;
}

/** The links that reach every node from the first one by the heaviest ways, in the order of reaching them. */
function spanning(first, links) {
  const [reached, tree] = [new Set([first]), []];
  const heaviest = links.toSorted((a, b) => b.weight - a.weight);
  for (let link; (link = heaviest.find(({ from, to }) => reached.has(from) && !reached.has(to))); ) {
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
  for (const link of new Set([...spanning(nodes[0], links), ...links.toSorted((a, b) => b.weight - a.weight)])) {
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
  nodes.forEach(seat);
  for (const link of links) {
    const [top, bottom] = link.upward ? [link.to, link.from] : [link.from, link.to];
    const bend = (_, at) => seat({ rank: top.rank + 1 + at, width: 0, height: 0, margin: 0 });
    link.chain = [top, ...Array.from({ length: bottom.rank - top.rank - 1 }, bend), bottom];
    link.chain.slice(1).forEach((lower, at) => {
      const upper = link.chain[at];
      // Long links are kept straight, and heavy ones upright.
      const pull = upper.height || lower.height ? 0.15 + 4 * link.weight : 6;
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
        if (ties.length) node.x = ties.reduce((sum, tie) => sum + tie.node.x, 0) / ties.length;
      }
      number(layer.sort((a, b) => a.x - b.x));
    }
    const count = layers.reduce((sum, layer) => sum + crossings(layer), 0);
    if (count < fewest) [best, fewest] = [layers.map((layer) => [...layer]), count];
  }
  layers.splice(0, layers.length, ...best);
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
  for (let sweep = 0; sweep < 60; sweep++) (sweep % 2 ? layers.toReversed() : layers).forEach(settle);
  const left = nodes.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity) - 40;
  let top = 16;
  for (const layer of layers) {
    const band = Math.max(...layer.map((node) => node.height));
    for (const node of layer) Object.assign(node, { x: node.x - left, y: top + band / 2, band });
    const swing = Math.max(0, ...layer.flatMap((node) => node.below.map((tie) => Math.abs(tie.node.x - left - node.x))));
    top += band + GAP.layer + Math.min(swing / 14, 50);
  }
  const width = nodes.reduce((most, node) => Math.max(most, node.x + node.width / 2 + node.margin), 0) + 40;
  return { width, height: top - GAP.layer + 16 };
}

/** Moves a layer's nodes as near to their neighbours as they can get in order, by pooling those that would overlap. */
function settle(layer) {
  const pools = [];
  let offset = 0;
  layer.forEach((node, at) => {
    const before = layer[at - 1];
    if (before) offset += (before.width + node.width) / 2 + before.margin + (before.height || node.height ? GAP.box : GAP.line);
    const pool = { members: [[node, offset]], pull: 1e-6, sum: 1e-6 * (node.x - offset) };
    for (const tie of [...node.above, ...node.below]) {
      pool.pull += tie.pull;
      pool.sum += tie.pull * (tie.node.x - offset);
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

/** Where a link meets a node: its ties fan out in the order of their other ends. */
function port(node, ties, link) {
  const at = ties.toSorted((a, b) => a.node.x - b.node.x).findIndex((tie) => tie.link === link);
  return node.x + (at - (ties.length - 1) / 2) * Math.min(24, (0.75 * node.width) / ties.length);
}

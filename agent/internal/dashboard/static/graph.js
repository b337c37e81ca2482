// A graph from left to right: of a workflow's steps, or of the workflows that wait for each other.

import {h} from './dom.js';

const WIDTH = 136, HEIGHT = 46, GAP_X = 44, GAP_Y = 14, LANE = 6, MOST_LANES = 2000, MOST_CENTRED = 8;

// Each node comes one column after the last that it needs. Workflows may need each other's earlier instances; such an edge leads back.
function columnsOf(nodes) {
  const byName = new Map(nodes.map(n => [n.name, {...n, before: []}])), edges = [];
  const visit = n => {
    if (n.seen) return;
    n.seen = true;
    const needs = [...new Set(n.needs)].map(name => byName.get(name)).filter(need => need && need !== n);
    needs.forEach(visit);
    edges.push(...needs.map(from => ({from, to: n})));
    n.column = Math.max(-1, ...needs.map(need => need.column ?? -1)) + 1;
  };
  byName.forEach(visit);
  const columns = [];
  for (const n of byName.values()) (columns[n.column] ??= []).push(n);
  return {columns, edges};
}

// An edge that skips columns gets a lane in each, so that it runs between the boxes and not behind them.
function layOut(nodes) {
  const {columns, edges} = columnsOf(nodes);
  let lanes = 0;
  for (const edge of edges) {
    edge.way = [edge.from];
    for (let column = edge.from.column + 1; column < edge.to.column && lanes++ < MOST_LANES; column++) {
      edge.way.push({column, before: [edge.way.at(-1)]});
      columns[column].push(edge.way.at(-1));
    }
    edge.to.before.push(edge.way.at(-1));
    edge.way.push(edge.to);
  }
  // One that is taller than its card hangs from the top, or it would open at an empty corner.
  const centred = columns.every(column => column.filter(n => n.name).length <= MOST_CENTRED);
  for (const column of columns) arrange(column, centred);
  const all = columns.flat(), top = Math.min(...all.map(n => n.y - tall(n) / 2));
  for (const n of all) Object.assign(n, {x: n.column * (WIDTH + GAP_X), y: n.y - top});
  return {boxes: all.filter(n => n.name), edges, height: Math.max(...all.map(n => n.y + tall(n) / 2)), width: columns.length * (WIDTH + GAP_X) - GAP_X};
}

const tall = n => n.name ? HEIGHT : LANE;
const mean = numbers => numbers.reduce((sum, n) => sum + n, 0) / (numbers.length || 1);

// Each node goes level with the boxes that it needs, as far as its neighbours let it.
function arrange(column, centred) {
  for (const n of column) n.pull = mean(n.before.filter(b => b.name || !n.name).map(b => b.y ?? 0));
  column.sort((a, b) => a.pull - b.pull).forEach((n, i) => {
    const above = column[i - 1];
    n.y = above ? Math.max(n.pull, above.y + (tall(above) + tall(n)) / 2 + GAP_Y) : n.pull;
  });
  const boxes = column.filter(n => n.name), pushed = mean(boxes.map(n => n.y - n.pull));
  if (centred) for (const n of column) n.y -= pushed;
}

function path({from, to, way}) {
  const back = to.column <= from.column, [out, into, dir] = back ? [0, WIDTH, -1] : [WIDTH, 0, 1], dy = back ? 12 : 0;
  const curves = way.slice(1).map((n, i) => {
    const start = way[i].x + out, end = n.x + into, middle = (start + end) / 2;
    return `H${start}C${middle} ${way[i].y + dy} ${middle} ${n.y + dy} ${end} ${n.y + dy}`;
  });
  return `M${from.x + out} ${from.y + dy}${curves.join('')}m${-5 * dir} -3.5l${5 * dir} 3.5l${-5 * dir} 3.5`;
}

// Each node has a name, the names that it needs, the props of its box, and what is written in that.
export function graph(nodes) {
  const {boxes, edges, width, height} = layOut(nodes), px = n => `${n}px`;
  return h('.scroll.graph', h('', {style: {width: px(width), height: px(height)}},
    h('svg', {width, height, 'aria-hidden': 'true'}, edges.map(edge => h('path', {d: path(edge), 'data-edge': `${edge.from.name} ${edge.to.name}`}))),
    boxes.map(n => h('a.box', {...n.props, key: n.name, style: {left: px(n.x), top: px(n.y - HEIGHT / 2), width: px(WIDTH), height: px(HEIGHT)}}, n.content))));
}

// The pool by zone, rack and node.

import {h} from './dom.js';
import {href} from './route.js';
import {tip} from './tip.js';
import {amounts, byName, count, percent, resources} from './format.js';
import {badge, icon, legend, meter} from './parts.js';

// Beyond so many nodes each is a small square, which shows one resource.
export const isDense = nodes => nodes.length > 72;

export const sum = (nodes, field) => Object.fromEntries(resources.map(({key}) => [key, nodes.reduce((total, n) => total + (n[field]?.[key] ?? 0), 0)]));

// Those without the label come last.
function groupBy(nodes, label) {
  return [...Map.groupBy(nodes, n => n[label] ?? '')].sort(([a], [b]) => !a - !b || byName(a, b));
}

export function mapKey(nodes, by) {
  if (isDense(nodes)) return legend(['booked', `${resources.find(r => r.key === by).name} booked`], ['own', 'runs your tasks']);
  return [h('span.count', `CPUs | memory${nodes.some(n => n.capacity.gpus) ? ' | GPUs' : ''}`), legend(['yours', 'yours'], ['booked', 'others’'])];
}

// params are those of the view of nodes, where a click leads.
export function poolMap(nodes, params) {
  const dense = isDense(nodes), by = params.by ?? 'cpus', zones = groupBy(nodes, 'zone');
  const kinds = resources.filter(r => nodes.some(n => n.capacity[r.key]));
  const node = n => {
    const props = {
      key: n.name, href: href('nodes', {...params, node: n.name}), 'data-node': n.name, 'aria-current': n.name === params.node && 'true',
      class: [n.state, n.yours && 'own'].filter(Boolean).join(' '), tip: () => nodeTip(n),
    };
    if (dense) return h('a.dot', {...props, 'aria-label': n.name, style: {'--level': percent(n.booked[by], n.capacity[by])}});
    return h('a.slab', props, h('span.name', n.name), n.state && icon(n.state),
      h('span.meters', kinds.map(({key}) => n.capacity[key] ? meter(n.booked[key], n.capacity[key], n.yours?.[key]) : h('span.meter.none'))));
  };
  return h('.map', {class: dense && 'dense'}, zones.map(([zone, members]) => {
    const racks = groupBy(members, 'rack'), isWide = ([rack, inside]) => !rack || inside.length > (dense ? 64 : 16);
    return h('section.zone', {key: zone, 'data-zone': zone, style: {'--racks': racks.some(isWide) ? Math.max(racks.length, 4) : racks.length}},
      (zone || zones.length > 1) && h('h3', zone ? `Zone ${zone}` : 'No zone', ' ', h('span.count', count(members.length, 'node'))),
      h('.racks', racks.map(([rack, inside]) => h('.rack', {key: rack, 'data-rack': rack, class: isWide([rack, inside]) && 'wide'},
        (rack || racks.length > 1) && h('h4', rack || 'no rack'), h('', inside.sort((a, b) => byName(a.name, b.name)).map(node))))));
  }));
}

function nodeTip(n) {
  return tip(n.name, [
    ['State', badge(n.state ?? 'ready')], ...resources.map(({key, name, write}) => n.capacity[key] && [name, `${write(n.booked[key])} of ${write(n.capacity[key])} booked`]),
    ['Tasks', n.tasks], ['Yours', n.yours && (amounts(n.yours) || 'books nothing')],
  ]);
}

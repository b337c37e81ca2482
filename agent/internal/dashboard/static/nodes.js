// The map, and one node beside it.

import {h} from './dom.js';
import {get, link, optional} from './link.js';
import {count, resources} from './format.js';
import {choices, empty, heading, search} from './parts.js';
import {isDense, mapKey, poolMap} from './map.js';
import {nodePanel} from './node.js';

export async function load(params) {
  const [nodes, node] = await Promise.all([get('pool', {user: link.user}), params.node && optional(get(`nodes/${encodeURIComponent(params.node)}`))]);
  return {nodes, node};
}

export function render({nodes, node}, params) {
  const wanted = (params.name ?? '').toLowerCase(), by = resources.some(r => r.key === params.by) ? params.by : undefined;
  const shown = nodes.filter(n => [n.name, n.zone, n.rack, n.state].some(text => text?.toLowerCase().includes(wanted)));
  return [
    heading('Nodes', h('span.count', count(nodes.length, 'node'))),
    h('.beside', {class: node ? 'open' : 'closed'},
      h('section.card',
        h('header.filters', search('Node, rack, zone or state', 'name', params.name),
          isDense(shown) && choices('by', by ?? 'cpus', resources.map(r => [r.key, r.name])), h('.aside', mapKey(shown, by ?? 'cpus'))),
        shown.length ? poolMap(shown, {...params, by}) : empty('No node matches.'),
        nodes.length === 1 ? empty('To add a host that runs an agent:', 'muster token | ssh HOST muster join -')
          : !nodes.some(n => n.zone || n.rack) && empty('The labels zone and rack arrange this map:', `muster node label ${nodes[0].name} zone=a rack=r1`)),
      node && nodePanel(node, params.node)),
  ];
}

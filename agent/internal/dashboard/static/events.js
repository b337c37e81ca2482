// The latest of who changed what.

import {h} from './dom.js';
import {get} from './link.js';
import {href} from './route.js';
import {moment} from './format.js';
import {clipped, empty, heading, search, select, table} from './parts.js';

const MOST = 100;
const kinds = ['job', 'node', 'queue', 'reservation', 'service', 'workflow', 'instance', 'balancer', 'policy', 'token', 'pool'];

export const load = ({user, kind}) => get('events', {user, kind, limit: MOST});

function target({kind, name = ''}) {
  const [workflow, at] = name.split('@'), id = name.match(/^(\d+)(\.|$)/)?.[1];
  switch (kind) {
  case 'job': return id && href('job', {id});
  case 'node': return href('nodes', {node: name});
  case 'queue': return href('queues', {queue: name});
  case 'service': return href('services', {name});
  case 'workflow': case 'instance': return href('workflow', {workflow, at});
  }
}

export function render(events, params) {
  return [
    heading('Events'),
    h('section.card',
      h('header.filters', search('User', 'user', params.user), select('Kind', 'kind', params.kind, [['', 'All kinds'], ...kinds.map(kind => [kind, kind])])),
      events.length ? table(['Time', 'Who', 'Did', 'To', 'Details.rest'], events.toReversed().map(e => ({key: e.id, cells: [
        moment(e.time), e.user ?? h('span.faint', 'the pool'), e.action, [h('span.id', e.kind), e.name && clipped(e.name, {href: target(e)})], e.message,
      ]}))) : empty('No event matches.'),
      events.length === MOST && h('footer.pager', h('span', `These are the latest ${MOST}. `, h('code', 'muster get events'), ' has the rest.'))),
  ];
}

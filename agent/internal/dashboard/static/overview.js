// Where is my work?

import {h} from './dom.js';
import {get, link, now} from './link.js';
import {href} from './route.js';
import {DAY, count, number} from './format.js';
import {bookings, card, empty, icon} from './parts.js';
import {jobList, timelineKey, totals} from './joblist.js';
import {mapKey, poolMap, sum} from './map.js';
import {shareKey, shareSummary} from './queues.js';

export async function load() {
  const recent = {last: '1d', limit: 4};
  const [own, nodes, queues] = await Promise.all([get('jobs', {...recent, user: link.user}), get('pool', {user: link.user}), get('queues')]);
  // An admin may never submit anything, and still wants to see work.
  return {own, nodes, queues, others: totals(own.counts).all ? null : await get('jobs', recent)};
}

export function render({own, others, nodes, queues}) {
  const mine = totals(own.counts), filter = {user: link.user, last: '1d'}, period = {from: now() - DAY};
  const capacity = sum(nodes, 'capacity'), out = nodes.filter(n => n.state).length;
  const figure = (group, state, text) => h('a.figure', {href: href('jobs', {...filter, group})}, h('span', icon(state), text), h('b', number(mine[group])));
  return [
    h('.figures',
      h('section.card', h('h2', 'Your jobs'), h('',
        figure('running', 'running', 'running'), figure('waiting', 'pending', 'waiting'), figure('failed', 'failed', 'failed in 24h'))),
      h('section.card', h('h2', 'Booked of the pool'), h('', bookings(sum(nodes, 'booked'), capacity, sum(nodes, 'yours'))))),
    others ? card('Your work', null, empty('You have had no job in the last 24 hours. Start one:', 'muster submit -- sleep 60'))
      : card('Your work', timelineKey(), jobList(own, period, filter)),
    others && totals(others.counts).all > 0 && card('Everybody’s work', timelineKey(), jobList(others, period, {last: '1d'})),
    h('.beside',
      card([count(nodes.length, 'node'), ' ', out > 0 && h('span.count', `${number(out)} not ready`)], mapKey(nodes, 'cpus'), poolMap(nodes, {})),
      card('Queues', shareKey(), shareSummary(queues, capacity))),
  ];
}

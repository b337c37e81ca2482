// Reservations on a timeline.

import {h} from './dom.js';
import {get, now} from './link.js';
import {timeAxis} from './axis.js';
import {tip} from './tip.js';
import {DAY, HOUR, amounts, count, few, moment, parseDuration, resources, time} from './format.js';
import {empty, heading, icon, legend, meter, pager} from './parts.js';

const PAGE = 100;

export const load = () => get('reservations');

export function render(reservations, params) {
  const offset = Number(params.offset ?? 0);
  const shown = reservations.map(r => ({...r, start: time(r.start), end: r.duration ? time(r.start) + parseDuration(r.duration) : Infinity}))
    .sort((a, b) => a.start - b.start).slice(offset, offset + PAGE);
  if (!reservations.length) {
    return [heading('Reservations'), h('section.card', empty('No room is reserved. An admin keeps a CPU free for two hours:',
      'echo \'{kind: Reservation, name: debug, duration: 2h, resources: {cpus: 1}}\' | muster apply -f -'))];
  }
  const last = Math.max(now() + HOUR, ...shown.map(r => r.duration ? r.end : r.start + HOUR));
  const mostTicks = last - now() > 120 * DAY ? 3 : 8; // a date far off has its year too
  const axis = timeAxis(Math.max(Math.min(now(), ...shown.map(r => r.start)), now() - (last - now()) / 4), last, mostTicks);
  return [
    heading('Reservations', h('.aside', legend(['ran', 'in force'], ['plan waiting', 'to come'], ['present', 'now']))),
    h('section.card',
      h('table.timeline.reserved', {style: axis.style},
        h('thead', h('tr', h('th.job', 'Reservation'), h('th.books', 'Keeps'), h('th.queue', 'For'), h('th.user', 'In use'), h('th.track', axis.labels))),
        h('tbody', shown.map(r => row(r, axis)))),
      pager(params, shown.length, reservations.length, PAGE)),
  ];
}

function row(r, axis) {
  const {status} = r, who = [...r.for?.users ?? [], ...r.for?.queues ?? []], audience = r.buffer ? 'displaced tasks' : few(who, 3) || 'everybody';
  const inUse = Math.max(...resources.map(({key}) => status.booked[key] / status.reserved[key] || 0));
  const about = () => tip(r.name, [
    ['From', moment(r.start)], ['To', r.duration ? moment(r.end) : 'for good'], ['Keeps', amounts(status.reserved)], ['Booked', amounts(status.booked) || 'nothing'],
    ['For', audience], [count(status.nodes.length, 'node'), few(status.nodes, 8)],
  ], status.message);
  return h('tr', {key: r.name, 'data-reservation': r.name, tabindex: 0, tip: about},
    h('td.job', icon(status.message ? 'draining' : status.state), h('span.name', r.name)), h('td.books', amounts(status.reserved)), h('td.queue', audience),
    h('td.user', status.state === 'running' && h('.progress', meter(inUse, 1), `${Math.round(100 * inUse)}%`)),
    h('td.track', h('', axis.bar(status.state === 'running' ? 'ran running' : 'plan waiting', r.start, r.end))));
}

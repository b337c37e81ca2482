// All jobs, filtered.

import {h} from './dom.js';
import {get, link, now} from './link.js';
import {altered, href} from './route.js';
import {parseDuration} from './format.js';
import {choices, empty, heading, pager, search, select} from './parts.js';
import {groups, jobList, timelineKey, totals} from './joblist.js';

const PAGE = 50;
const periods = [['', 'Any time'], ['15m', 'Last 15 minutes'], ['1h', 'Last hour'], ['6h', 'Last 6 hours'], ['1d', 'Last day'], ['7d', 'Last 7 days'], ['between', 'Between…']];

// The fields of dates hold local times. While one is typed it passes through years such as 0020, and an end may come before its start.
// The pool would refuse those, and so take the fields away. They bound nothing instead.
function between(params) {
  const [from, to] = [params.from, params.to].map(local => /^2[01]\d\d-/.test(local) && Date.parse(local) || undefined);
  return {from, to: to <= from ? undefined : to};
}

export function load(params) {
  const {user, queue, name, group, offset, last} = params, [from, to] = Object.values(between(params)).map(t => t && new Date(t).toISOString());
  return get('jobs', {user, queue, name, group, offset, limit: group ? PAGE : 12, last: last !== 'between' && last, from, to});
}

export function render(list, params) {
  const {group, last} = params, all = totals(list.counts), shown = groups.reduce((sum, [name]) => sum + list[name].length, 0);
  const period = last && last !== 'between' ? {from: now() - parseDuration(last)} : between(params);
  const date = (name, label) => h('input', {
    type: 'datetime-local', name, 'aria-label': label, value: params[name] ?? '', 'aria-invalid': Boolean(params[name]) && !period[name] && 'true',
    onchange: e => location.replace(altered({[name]: e.target.value})),
  });
  return [
    heading('Jobs', choices('group', group, [['', 'All'], ...groups, ['failed', 'Failed']].map(([name, title]) => [name, title, all[name || 'all']]))),
    h('section.card',
      h('header.filters',
        search('Name or id', 'name', params.name),
        select('Queue', 'queue', params.queue, [['', 'All queues'], ...list.queues.map(name => [name, name])]),
        select('User', 'user', params.user, [['', 'All users'], [link.user, `${link.user} (you)`], ...(list.users ?? []).filter(name => name !== link.user).map(name => [name, name])]),
        select('Time', 'last', last, periods, {from: '', to: ''}),
        last === 'between' && date('from', 'From'), last === 'between' && date('to', 'To'),
        h('.aside', timelineKey())),
      shown > 0 ? jobList(list, period, !group && params)
        : list.users ? empty(['No job matches. ', h('a', {href: href('jobs')}, 'Show all')])
          : empty('The pool has no jobs yet. Start one:', 'muster submit -- sleep 60'),
      group && pager(params, shown, all[group], PAGE)),
  ];
}

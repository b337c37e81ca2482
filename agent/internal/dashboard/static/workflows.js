// All workflows, with their latest instances.

import {h} from './dom.js';
import {get} from './link.js';
import {href} from './route.js';
import {tip} from './tip.js';
import {moment} from './format.js';
import {badge, card, empty, heading, icon, pager, search, stateName, table, tone} from './parts.js';
import {graph} from './graph.js';

const PAGE = 40;

export const load = ({name, offset}) => get('workflows', {name, offset, limit: PAGE});

export const schedule = ({schedule: s}) => s ? [h('code', s.cron), ' ', h('span.count', s.timeZone ?? 'UTC')] : 'when triggered';

// tile is one instance, or one step of it, in a grid.
export const tile = (state, props) => h('a.tile', {...props, class: state ? tone(state) : 'unborn'}, state && icon(state));

export const tileKey = () => h('.legend', ['succeeded', 'failed', 'running', 'waiting', 'cancelled'].map(state => h('span', icon(state), state)));

export function render({rows, total}, params) {
  const names = new Set(rows.map(w => w.name)), needs = w => (w.dependsOn ?? []).map(d => d.workflow).filter(name => name !== w.name && names.has(name));
  const needed = new Set(rows.flatMap(needs)), linked = rows.filter(w => needed.has(w.name) || needs(w).length);
  return [
    heading('Workflows'),
    h('section.card',
      h('header.filters', search('Workflow', 'name', params.name), h('.aside', tileKey())),
      rows.length ? table(['Workflow', 'User.minor', 'Schedule.minor', 'Next', 'Latest instances.rest'], rows.map(row))
        : params.name ? empty('No workflow matches.')
          : empty('The pool has no workflows yet. This one runs each hour:', 'echo \'{kind: Workflow, name: hello, schedule: {cron: "0 * * * *"}, steps: [{name: greet, command: [date]}]}\' | muster apply -f -'),
      pager(params, rows.length, total, PAGE)),
    linked.length > 0 && card('Which waits for which', h('span.count', 'with the state of each one’s latest instance'), graph(linked.map(w => {
      const last = w.instances.at(-1);
      return {
        name: w.name, needs: needs(w), props: {href: href('workflow', {workflow: w.name}), class: tone(last?.state)},
        content: [h('b', w.name), h('span', icon(last?.state), stateName(last?.state))],
      };
    }))),
  ];
}

function row(w, _, all) {
  const slots = Math.max(...all.map(other => other.instances.length));
  const instance = i => tile(i.state, {
    key: i.planned, href: href('workflow', {workflow: w.name, at: i.planned}), tip: () => tip(w.name, [['Planned', moment(i.planned)], ['State', badge(i.state)]]),
  });
  return {key: w.name, 'data-workflow': w.name, cells: [
    h('a.name', {href: href('workflow', {workflow: w.name})}, w.name), w.user, schedule(w),
    w.status.state === 'active' ? moment(w.status.next, true) : badge(w.status.state),
    h('.tiles', Array.from({length: slots - w.instances.length}, () => h('span.tile')), w.instances.map(instance)),
  ]};
}

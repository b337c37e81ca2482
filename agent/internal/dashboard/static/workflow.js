// One workflow: a grid of its instances by step, and the graph of one of them.

import {h} from './dom.js';
import {get, now, optional} from './link.js';
import {altered, href} from './route.js';
import {facts, tip} from './tip.js';
import {clock, day, duration, moment, percent, time} from './format.js';
import {badge, card, empty, finding, icon, stateName, tone} from './parts.js';
import {graph} from './graph.js';
import {schedule, tile, tileKey} from './workflows.js';

export const title = ({workflow}) => workflow.name;

export async function load({workflow: name = '-', at, before}) {
  const workflow = await get(`workflows/${encodeURIComponent(name)}`, {before});
  const planned = at ?? (workflow.instances.findLast(i => i.started) ?? workflow.instances.at(-1))?.planned;
  if (!planned) return {workflow};
  const path = `instances/${encodeURIComponent(name)}/${encodeURIComponent(planned)}`;
  const instance = workflow.instances.find(i => time(i.planned) === time(planned)) ?? await get(path, {brief: 'true'});
  return {workflow, instance, why: instance.reason && (await optional(get(`${path}/why`))).value};
}

const stepsOf = instance => new Map(instance?.steps?.map(step => [step.name, step]));
const took = i => i.started ? (time(i.ended) ?? now()) - time(i.started) : 0;
const workflowLinks = names => names?.map((name, i) => [i > 0 && ', ', h('a', {href: href('workflow', {workflow: name})}, name)]);

export function render({workflow: w, instance, why}, params) {
  const steps = stepsOf(instance);
  return [
    h('.heading', h('a.up', {href: href('workflows')}, 'Workflows'), h('h1', w.name), badge(w.status.state), h('span.count', w.status.message)),
    h('section.card.summary', facts(
      ['Schedule', schedule(w)], ['Next', moment(w.status.next, true)], ['Last success', moment(w.status.lastSuccess)], ['User', w.user],
      ['Waits for', workflowLinks(w.dependsOn?.map(d => d.workflow))], ['Needed by', workflowLinks(w.dependants)])),
    card('Instances', [
      tileKey(), w.earlier && h('a.button', {href: altered({before: w.instances[0].planned, at: ''})}, 'Earlier'),
      params.before && h('a.button', {href: altered({before: '', at: ''})}, 'Latest'),
    ], w.instances.length ? grid(w, instance) : empty('It has had no instance yet. Run one now:', `muster workflow trigger ${w.name}`)),
    card(instance ? `Steps of ${moment(instance.planned, true)}` : 'Steps', instance && [instance.late && h('span.count', 'late'), badge(instance.state)],
      why?.state === instance?.state && why && h('.body', finding(instance.state, why, why.chain && h('.chips', why.chain.map(up =>
        h('a', {href: href('workflow', {workflow: up.workflow, at: up.planned})}, icon(up.state), `${up.workflow} @ ${moment(up.planned, true)}`))))),
      instance?.pruned && h('p.note', 'The pool remembers only how this instance ended.'),
      graph(w.steps.map(({name, needs}) => {
        const {state, job} = steps.get(name) ?? {};
        return {
          name, needs, props: {href: job && href('job', {id: job}), class: tone(state), 'data-step': name, tip: () => tip(name, [['Needs', needs?.join(', ')], ['Job', job]])},
          content: [h('b', name), h('span', icon(state), instance?.pruned ? 'forgotten' : stateName(state))],
        };
      }))),
  ];
}

function grid({steps, instances}, chosen) {
  // One that hangs must not flatten the bars of those that have ended.
  const longest = Math.max(...instances.filter(i => i.ended).map(took), 0) || Math.max(...instances.map(took)), runs = instances.map(stepsOf);
  const cells = content => instances.map((i, at) => h('td', {key: i.planned, class: i.planned === chosen?.planned && 'chosen'}, content(i, at)));
  const about = i => tip(moment(i.planned), [
    ['State', badge(i.state)], ['Started', moment(i.started)], ['Took', i.started && duration(took(i))], ['Made by', i.origin], ['Reruns', i.reruns], ['Late', i.late && 'yes'],
  ], i.message);
  const date = (i, at) => at % 4 === 0 && h('span', at && day(i.planned) === day(instances[at - 4].planned) ? '' : day(i.planned), h('br'), clock(i.planned));
  return h('.scroll', h('table.grid', h('tbody',
    h('tr.took', h('th', longest > 0 && ['Run time', h('span.count', `0 to ${duration(longest)}`)]),
      cells(i => h('', {tip: () => about(i)}, h('i', {class: !i.ended && `running${took(i) > longest ? ' longer' : ''}`, style: {height: percent(took(i), longest)}})))),
    h('tr.whole', h('th', 'Instance'), cells(i => tile(i.state, {href: altered({at: i.planned}), 'data-planned': i.planned, tip: () => about(i)}))),
    steps.map(({name}) => h('tr', {key: name, 'data-step': name}, h('th', name), cells((i, at) => {
      const {state, job} = runs[at].get(name) ?? {};
      return tile(state, {href: job && href('job', {id: job}), tabindex: -1, tip: () => tip(name, [['Planned', moment(i.planned)], ['State', i.pruned ? 'forgotten' : badge(state)], ['Job', job]])});
    }))),
    h('tr.dates', h('th'), instances.map((i, at) => h('td', date(i, at)))))));
}

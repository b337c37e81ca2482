// One node: who has which of its CPUs and GPUs.

import {h} from './dom.js';
import {link} from './link.js';
import {altered, href} from './route.js';
import {tip} from './tip.js';
import {amounts, count, moment, number, size} from './format.js';
import {badge, bookings, empty, finding, jobLink, legend, table} from './parts.js';

const taskName = t => t.indexed ? `${t.job}.${t.index}` : String(t.job);
const used = t => t.usage && `${count(t.usage.cpus, 'CPU')} · ${size(t.usage.mem)}`;

function taskTip(t) {
  return tip(`${taskName(t)} ${t.name}`, [
    ['User', t.user], ['Books', amounts(t.resources) || 'nothing'], ['Uses', used(t)], ['CPUs', t.cpuset], ['GPUs', t.gpus?.join(', ')],
    ['Memory bound to', t.numa && `NUMA ${t.numa}`], ['Started', moment(t.started)],
  ], t.message);
}

export function nodePanel({value: node, problem}, name) {
  const head = h('header', h('h2', name), node && [badge(node.status.state), h('span.count', node.status.role)],
    h('.aside', h('a.button', {href: altered({node: ''})}, 'Close')));
  if (!node) return h('section.card.panel', head, empty(problem));
  const {status, tasks} = node, gpus = status.gpus ?? [], numa = status.numa ?? [], apart = gpus.filter(g => !numa.some(n => n.id === g.numa));
  const notes = [
    status.message, status.submitOnly && 'It is a login host, and takes no tasks.', ...gpus.map(g => g.fault && `GPU ${g.index} is out: ${g.fault}`),
    status.stuckTasks && `These tasks have outlived SIGKILL: ${status.stuckTasks.join(', ')}`,
  ];
  return h('section.card.panel', {key: name}, head,
    h('.body',
      notes.filter(Boolean).map(message => finding(status.state, {message})),
      h('.chips', Object.entries(node.labels).filter(([key]) => key !== 'node').map(([key, value]) => h('span', `${key}=${value}`))),
      h('.amounts', bookings(status.booked, status.capacity)),
      numa.map(n => domain(`NUMA ${n.id}`, amounts({cpus: n.cpus, mem: n.mem, gpus: n.gpus}), node.cpus[n.id] ?? [], gpus.filter(g => g.numa === n.id), tasks)),
      apart.length > 0 && domain('Near no NUMA node', '', [], apart, tasks),
      numa.length > 0 && legend(['cell own', 'yours'], ['cell taken', 'others’'], ['cell', 'free, or shared by fractions'])),
    tasks.length ? table(['Task', 'User', 'Books.wraps', 'Uses.minor'], tasks.map(t => ({
      key: taskName(t), tip: () => taskTip(t),
      cells: [jobLink(t.job, [h('span.id', taskName(t)), h('span.name', t.name)], t.index), t.user, amounts(t.resources) || 'nothing', used(t)],
    }))) : empty('No task runs here.'),
    status.tasks > tasks.length && h('footer.pager', `and ${number(status.tasks - tasks.length)} more`));
}

// A domain shows its CPUs and GPUs grouped by the task that has them.
function domain(title, summary, cpus, gpus, tasks) {
  const here = new Set(cpus), owned = new Set(tasks.flatMap(t => t.cpus));
  const cells = (ids, cards, share) => h('', ids.map(id => h('span.cell', id)),
    cards.map(g => h('span.cell.gpu', {class: g.fault && 'fault'}, `GPU ${g.index}`, g.fault ? ' out' : share(g) < 1 && ` × ${number(share(g))}`)));
  const holders = tasks.map(t => ({t, ids: t.cpus.filter(id => here.has(id)), cards: gpus.filter(g => t.gpus?.includes(g.index))}))
    .filter(({ids, cards}) => ids.length + cards.length).sort((a, b) => (a.ids[0] ?? 1e9) - (b.ids[0] ?? 1e9));
  const free = cpus.filter(id => !owned.has(id)), idle = gpus.filter(g => g.booked < 1);
  return h('section.numa', {key: title}, h('h3', title, ' ', h('span.count', summary)), h('.holders',
    holders.map(({t, ids, cards}) => h('a.holder', {
      key: taskName(t), class: t.user === link.user ? 'own' : 'taken', href: href('job', {id: t.job, task: String(t.index)}), tip: () => taskTip(t),
    }, h('span.label', `${taskName(t)} ${t.name}`), cells(ids, cards, () => t.resources.gpus))),
    free.length + idle.length > 0 && h('.holder.free', h('span.label', 'free'), cells(free, idle, g => 1 - g.booked))));
}

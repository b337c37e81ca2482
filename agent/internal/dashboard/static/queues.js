// What each queue deserves, against what it has booked.

import {h} from './dom.js';
import {get, optional} from './link.js';
import {altered, href} from './route.js';
import {tip} from './tip.js';
import {number, percent, resources} from './format.js';
import {badge, card, clipped, empty, finding, heading, legend, pager, search, table} from './parts.js';
import {sum} from './map.js';

const PAGE = 100;

export async function load({queue}) {
  const path = queue?.split('/').map(encodeURIComponent).join('/');
  const [queues, nodes, why] = await Promise.all([get('queues'), get('pool'), queue && optional(get(`why/queues/${path}`))]);
  return {queues, capacity: sum(nodes, 'capacity'), why};
}

export const shareKey = () => legend(['booked', 'booked'], ['demand', 'asked for'], ['deserved', 'deserved']);

// A share's full width is the whole pool, so that queues can be compared.
function share({name, status}, {key, name: resource, write}, capacity) {
  const of = field => status[field][key], x = field => percent(of(field), capacity[key]), over = of('booked') > of('deserved');
  const rows = ['booked', 'deserved', 'demand', 'guarantee', 'ceiling'].map(field => [field === 'demand' ? 'Asked for' : field[0].toUpperCase() + field.slice(1), write(of(field))]);
  return h('.share', {'data-resource': key, class: !of('demand') && !of('deserved') && 'idle', tip: () => tip(`${name}: ${resource}`, rows, over && 'It has borrowed what others leave free.')},
    h('span.bullet', h('i.demand', {style: {width: x('demand')}}), h('i.booked', {style: {width: x('booked')}}), of('deserved') > 0 && h('i.deserved', {style: {left: x('deserved')}})),
    h('span.against', h('b', {class: over && 'over'}, over && '▲ ', write(of('booked'))), ` / ${write(of('deserved'))}`));
}

// Byte order would put a-b between a and a/b.
function asTree(queues) {
  const key = q => q.name.replaceAll('/', '\0');
  return queues.toSorted((a, b) => key(a) < key(b) ? -1 : 1);
}

// shareSummary has the busiest leaves, each by the resource of which it asks for most.
export function shareSummary(queues, capacity) {
  const most = 8, parents = new Set(queues.map(q => q.name.replace(/\/?[^/]*$/, ''))), kinds = resources.filter(r => capacity[r.key]);
  const busy = queues.filter(q => !parents.has(q.name) && q.status.jobs).sort((a, b) => b.status.demand.cpus - a.status.demand.cpus);
  if (!busy.length || !kinds.length) return empty('No queue has work.');
  return [
    h('.shares', asTree(busy.slice(0, most)).map(q => {
      const asked = r => q.status.demand[r.key] / capacity[r.key], kind = kinds.reduce((a, b) => asked(b) > asked(a) ? b : a);
      return h('', {key: q.name}, h('a', {href: href('queues', {queue: q.name})}, q.name), h('span.count', kind.name), share(q, kind, capacity));
    })),
    busy.length > most && h('footer.pager', h('a', {href: href('queues')}, `and ${number(busy.length - most)} more`)),
  ];
}

export function render({queues, capacity, why}, params) {
  const kinds = resources.filter(r => capacity[r.key]), offset = Number(params.offset ?? 0);
  const found = asTree(queues).filter(q => q.name.includes(params.name ?? '')), shown = found.slice(offset, offset + PAGE);
  // These count tasks, and one that waits may be of a job that runs.
  const jobs = (q, group, n) => n > 0 ? h('a', {href: href('jobs', {queue: q.name, group})}, number(n)) : h('span.faint', '0');
  return [
    heading('Queues', h('span.count', 'booked / deserved; a full bar is the whole pool')),
    why && card(params.queue, [h('a.button', {href: href('jobs', {queue: params.queue})}, 'Its jobs'), h('a.button', {href: altered({queue: ''})}, 'Close')],
      why.value ? h('.body', why.value.findings.map(f => finding('', f))) : empty(why.problem)),
    h('section.card', {key: 'tree'},
      h('header.filters', search('Queue', 'name', params.name), h('.aside', shareKey())),
      table(['Queue', 'Weight.num.minor', 'Tasks running.num.minor', 'Waiting.num.minor', ...kinds.map(r => `${r.name}.resource`)], shown.map(q => {
        const path = params.name ? [q.name] : q.name.split('/');
        return {key: q.name, 'data-queue': q.name, 'aria-current': q.name === params.queue && 'true', cells: [
          h('span.branch', {class: path.length === 1 && 'root', style: {'--depth': path.length - 1}},
            clipped(path.at(-1), {href: altered({queue: q.name, offset}), onclick: () => scrollTo(0, 0)}), q.status.state !== 'open' && badge(q.status.state)),
          q.weight ?? 1, jobs(q, 'running', q.status.running), jobs(q, '', q.status.waiting), ...kinds.map(r => share(q, r, capacity)),
        ]};
      })),
      pager(params, shown.length, found.length, PAGE),
      queues.length === 1 && empty('Queues divide the pool between teams. An admin adds one:', 'echo \'{kind: Queue, name: research, weight: 3}\' | muster apply -f -')),
  ];
}

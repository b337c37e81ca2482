// A list of jobs, with a timeline beside it.

import {h} from './dom.js';
import {link, now} from './link.js';
import {href} from './route.js';
import {timeAxis} from './axis.js';
import {tip} from './tip.js';
import {MINUTE, amounts, duration, few, moment, number, time} from './format.js';
import {badge, icon, jobLink, legend, tone} from './parts.js';

export const groups = [['running', 'Running'], ['waiting', 'Waiting'], ['finished', 'Finished']];

export function totals({running = 0, paused = 0, pending = 0, succeeded = 0, failed = 0, cancelled = 0}) {
  const finished = succeeded + failed + cancelled;
  return {running: running + paused, waiting: pending, finished, failed, all: running + paused + pending + finished};
}

export const timelineKey = () => legend(['waited', 'waited'], ['ran', 'ran'], ['plan', 'planned'], ['present', 'now']);

// jobList shows the groups that have rows. period bounds the axis; more gives the parameters under which a group's rest is, if it is to link there.
export function jobList(list, period, more) {
  const rows = groups.flatMap(([group]) => list[group]), axis = axisFor(rows, period), all = totals(list.counts);
  const columns = [['Job', 'job'], ['User', 'user'], ['Queue', 'queue'], ['Size', 'books'], ['Where, or why', 'where']];
  return h('table.timeline', {class: more?.user === link.user && 'mine', style: {...axis.style, '--digits': String(Math.max(...rows.map(j => j.id))).length}},
    h('thead', h('tr', columns.map(([title, look]) => h('th', {class: look}, title)), h('th.track', axis.labels), h('th.num.took', 'Time'))),
    groups.map(([group, title]) => list[group].length > 0 && h('tbody', {class: group},
      more && h('tr.group', h('th', title, ' ', h('span.count', number(all[group])),
        all[group] > list[group].length && h('a', {href: href('jobs', {...more, group})}, 'show all')),
        columns.slice(1).map(([, look]) => h('td', {class: look})), h('td.track', h('')), h('td.took')),
      list[group].map(job => row(job, axis)))));
}

function axisFor(jobs, {from = -Infinity, to = Infinity}) {
  // One job that waited for days must not squeeze what has run into a corner.
  const first = Math.max(from, Math.min(now() - MINUTE / 2, ...jobs.map(j => time(j.started ?? j.submitted))));
  const last = Math.max(...jobs.flatMap(j => j.ended ? [j.ended] : [now(), j.plannedStart ?? 0, j.plannedEnd ?? 0]).map(time));
  return timeAxis(first, Math.min(last, to, now() + Math.max(1.5 * (now() - first), 5 * MINUTE)), 5);
}

function row(job, axis) {
  const [submitted, started, ended, lastExit, plannedStart, plannedEnd] = [job.submitted, job.started, job.ended, job.lastExit, job.plannedStart, job.plannedEnd].map(time);
  const waits = job.state === 'pending', since = lastExit ?? submitted;
  return h('tr', {key: job.id, 'data-job': job.id, tip: () => tip(job.name, jobFacts(job), job.reason && job.message)},
    h('td.job', icon(job.state), jobLink(job.id, [h('span.id', job.id), h('span.name', job.name)])),
    h('td.user', job.user), h('td.queue', job.queue),
    h('td.books', sizeOf(job)),
    h('td.where', {class: troubles.includes(job.reason) ? 'bad' : (waits || job.state === 'failed') && tone(job.state)}, whereOrWhy(job)),
    h('td.track', h('',
      axis.bar('waited', submitted, started ?? ended ?? now()),
      waits && started && [axis.bar('ran off', started, lastExit ?? started), axis.bar('waited', lastExit ?? started, now())],
      plannedStart && (plannedStart > axis.to ? h('span.beyond', `${moment(plannedStart, true)} →`) : axis.bar('plan waiting', plannedStart, plannedEnd ?? plannedStart)),
      !waits && plannedEnd && axis.bar('plan', now(), plannedEnd),
      !waits && started && axis.bar(`ran ${tone(job.state)}`, started, ended ?? now()))),
    h('td.num.took', waits ? duration(now() - since) : started && duration((ended ?? now()) - started)));
}

function sizeOf({counts, resources, roles}) {
  const tasks = totals(counts).all, total = key => roles.reduce((sum, role) => sum + role.tasks * role.resources[key], 0);
  if (roles) return `${amounts({cpus: total('cpus'), gpus: total('gpus')})} in all`;
  return [tasks > 1 && h('span.times', `${number(tasks)} × `), amounts({...resources, mem: 0, scratch: 0}) || 'nothing'];
}

// With these a job still counts as running.
const troubles = ['unreachable', 'stuck'];

// The reasons that do not speak for themselves.
const phrases = {
  resources: 'no room yet', begin: 'its begin time', dependency: 'another job', backfill: 'room is promised', order: 'a job ahead of it', capability: 'its queue’s limit',
  guarantee: 'others’ guarantees', reservation: 'a reservation', evicting: 'room is being freed', 'no-node': 'no node suits it', numa: 'no NUMA fit',
  oom: 'out of memory', timeout: 'out of time', signal: 'killed by a signal', 'start-failed': 'could not start', unreachable: 'node unreachable',
};

function whereOrWhy({state, reason, exitCode, nodes}) {
  if (state === 'paused' || state === 'cancelled') return state;
  if (state !== 'pending' && state !== 'failed' && !troubles.includes(reason)) return few(nodes);
  return reason === 'exit' ? `exit ${exitCode}` : phrases[reason] ?? reason?.replaceAll('-', ' ');
}

export function jobFacts(job) {
  const {counts} = job, waits = job.state === 'pending';
  const tasks = Object.entries(counts).filter(([, n]) => n).map(([state, n]) => `${number(n)} ${state === 'pending' ? 'waiting' : state}`);
  return [
    ['State', badge(job.state)], ['Queue', job.queue], ['Priority', job.priority], ['User', job.user], ['Submitted', moment(job.submitted)],
    waits && ['Planned start', moment(job.plannedStart) || 'not known yet'], ['Started', moment(job.started)],
    job.ended ? ['Ended', moment(job.ended)] : ['Planned end', moment(job.plannedEnd) || (job.limit ? 'not known yet' : 'no time limit')],
    ['Time limit', job.limit], ['Tasks', totals(counts).all > 1 && tasks.join(', ')],
    ...job.roles?.map(role => [`Role ${role.name}`, `${number(role.tasks)} × ${amounts(role.resources)}`]) ?? [['Each books', amounts(job.resources)]],
  ];
}

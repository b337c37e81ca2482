// How amounts and times are written. Times are in the browser's zone.

import {now} from './link.js';

export const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;

const plain = new Intl.NumberFormat('en', {maximumFractionDigits: 3}), tenths = new Intl.NumberFormat('en', {maximumFractionDigits: 1});
export const number = n => (n < 100 ? plain : tenths).format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5), n = bytes / 1024 ** power;
  return `${n < 100 ? tenths.format(n) : Math.round(n)}${['', 'K', 'M', 'G', 'T', 'P'][power]}`;
}

export const resources = [{key: 'cpus', name: 'CPUs', write: number}, {key: 'mem', name: 'Memory', write: size}, {key: 'gpus', name: 'GPUs', write: number}];

export function amounts({cpus, mem, gpus, scratch, ...counted} = {}) {
  return [
    cpus && count(cpus, 'CPU'), mem && size(mem), gpus && count(gpus, 'GPU'), scratch && `${size(scratch)} scratch`,
    ...Object.entries(counted).map(([name, n]) => n && `${number(n)} ${name}`),
  ].filter(Boolean).join(' · ');
}

export const percent = (part, whole) => `${whole > 0 ? Math.round(1e4 * Math.min(Math.max(part / whole, 0), 1)) / 100 : 0}%`;

// time is milliseconds for RFC 3339 or milliseconds, and undefined for neither.
export const time = t => typeof t === 'string' ? Date.parse(t) : t;

const units = {d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1};

export const parseDuration = text => [...text.matchAll(/([\d.]+)(ms|[dhms])/g)].reduce((sum, [, n, unit]) => sum + n * units[unit], 0);

export function duration(ms) {
  if (ms < SECOND) return '<1s';
  const [large, small] = ['d', 'h', 'm', 's'].filter(unit => units[unit] <= ms), rest = small && Math.floor(ms % units[large] / units[small]);
  return `${Math.floor(ms / units[large])}${large}${rest ? ` ${rest}${small}` : ''}`;
}

const two = n => String(n).padStart(2, '0'), months = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');

export function clock(t, seconds) {
  const d = new Date(t);
  return `${two(d.getHours())}:${two(d.getMinutes())}${seconds ? `:${two(d.getSeconds())}` : ''}`;
}

export function day(t) {
  const d = new Date(t);
  return `${d.getDate()} ${months[d.getMonth()]}${Math.abs(d - now()) > 180 * DAY ? ` ${d.getFullYear()}` : ''}`;
}

// moment leaves out the date of today, and with brief the seconds.
export function moment(t, brief) {
  if (!t) return '';
  return `${day(t) === day(now()) ? '' : `${day(t)} `}${clock(t, !brief)}`;
}

// local rewrites the times in what the pool says, which are in UTC. One after @ is part of an instance's name.
export const local = message => message?.replace(/(?<![@\w])\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, t => Date.parse(t) ? moment(t) : t);

export const byName = new Intl.Collator('en', {numeric: true}).compare;

// few names the first of some things.
export const few = (names = [], most = 2) => names.slice(0, most).join(', ') + (names.length > most ? ', …' : '');

// A task's use against its booking, over time.

import {h} from './dom.js';
import {timeAxis} from './axis.js';
import {tip} from './tip.js';
import {moment, number, percent, size, time} from './format.js';
import {legend} from './parts.js';

const kinds = {
  cpus: {title: 'CPUs', write: number, least: 0.1, steps: n => [1, 2, 5, 10].map(m => m * 10 ** Math.floor(Math.log10(n)))},
  mem: {title: 'Memory', write: size, least: 1 << 20, steps: n => [2 ** Math.ceil(Math.log2(n))]},
};

// The chart starts at zero, and draws each point as the step that it is: nothing is smoothed.
export function chart(key, trace) {
  const {title, write, least, steps} = kinds[key];
  const points = trace.map(p => ({start: time(p.start), end: time(p.end), used: p.usage[key], booked: p.booked[key] ?? 0, demand: key === 'cpus' ? p.usage.cpuDemand : 0}));
  const axis = timeAxis(points[0].start, points.at(-1).end, 5, true), peak = Math.max(least, ...points.flatMap(p => [p.used, p.booked, p.demand]));
  const step = steps(peak / 4).find(s => s >= peak / 4), levels = Array.from({length: Math.ceil(peak / step - 1e-9) + 1}, (_, i) => i * step), top = levels.at(-1);
  const x = t => parseFloat(axis.x(t)), y = n => 100 - 100 * n / top;
  const line = field => points.map((p, i) => `${i ? 'L' : 'M'}${x(p.start)} ${y(p[field])}H${x(p.end)}`).join('');
  const waited = points.some(p => p.demand > 1.1 * p.used + 0.01);
  const about = p => tip(`${moment(p.start)} to ${moment(p.end)}`, [['Used', write(p.used)], waited && ['Wanted', write(p.demand)], ['Booked', write(p.booked)]]);
  return h('figure.chart', {'data-chart': key},
    h('figcaption', h('h3', title), legend(['used', 'used'], ...waited ? [['wanted', 'wanted']] : [], ['limit', 'booked'])),
    h('.plot',
      levels.map(n => h('span.level', {style: {bottom: percent(n, top)}}, h('span', write(n)))),
      h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}: at most ${write(Math.max(...points.map(p => p.used)))} used; ${write(points.at(-1).booked)} booked`},
        h('path.area', {d: `${line('used')}V100H0z`}), waited && h('path.wanted', {d: line('demand')}), h('path.used', {d: line('used')}), h('path.limit', {d: line('booked')}),
        points.map(p => h('rect', {x: x(p.start), width: Math.max(x(p.end) - x(p.start), 0), height: 100, tip: () => about(p)})))),
    axis.labels);
}

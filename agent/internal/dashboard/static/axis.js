// An axis of time, which timelines and charts share.

import {h} from './dom.js';
import {now} from './link.js';
import {DAY, HOUR, MINUTE, SECOND, clock, day, percent} from './format.js';

const steps = [[SECOND, 1, 2, 5, 10, 15, 30], [MINUTE, 1, 2, 5, 10, 15, 30], [HOUR, 1, 2, 3, 6, 12], [DAY, 1, 2, 7, 14, 28]]
  .flatMap(([unit, ...multiples]) => multiples.map(n => n * unit));

// timeAxis spans two times with up to so many steps of a round length. Unless exact, its ends move out to the next ticks.
export function timeAxis(first, last, most, exact) {
  const span = Math.max(last - first, 4 * SECOND), step = steps.find(s => span / s <= most) ?? Math.ceil(span / most / DAY) * DAY;
  const zone = new Date(first).getTimezoneOffset() * MINUTE, round = (t, way) => way((t - zone) / step) * step + zone;
  const [from, to] = exact ? [first, first + span] : [round(first, Math.floor), round(first + span, Math.ceil)], ticks = [];
  for (let t = round(from, Math.ceil); t <= to; t += step) ticks.push(t);
  const x = t => percent(t - from, to - from);
  // A change of the clocks moves a tick off midnight, so its day is that of the noon after it.
  const label = t => step >= DAY ? day(t + DAY / 2) : step >= MINUTE && clock(t) === '00:00' ? day(t) : clock(t, step < MINUTE);
  return {
    from, to, x,
    // style is for an ancestor of the tracks.
    style: {'--step': percent(step, to - from), '--now': now() > to || now() < from ? '-10px' : x(now())},
    labels: h('.ticks', ticks.map(t => h('span', {key: t, class: t === from ? 'first' : t === to && 'last', style: {left: x(t)}}, label(t)))),
    // bar is pointed where it goes on beyond the axis.
    bar: (look, start, end) => start <= to && end >= from && h('i.bar', {
      class: `${look}${start < from ? ' earlier' : ''}${end > to ? ' later' : ''}`,
      style: {left: x(start), width: percent(Math.min(end, to) - Math.max(start, from), to - from)},
    }),
  };
}

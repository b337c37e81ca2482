// Pieces that several views have.

import {h} from './dom.js';
import {altered, current, href} from './route.js';
import {local, number, percent, resources} from './format.js';

// Each tone has a shape as well as a colour.
const shapes = {
  running: 'M3.5 2.5v7l6-3.5z', waiting: 'M6 2.2a3.8 3.8 0 1 0 .01 0', good: 'M2.5 6.4l2.4 2.4 4.6-5.3', bad: 'M3 3l6 6M9 3l-6 6',
  paused: 'M4 2.5v7M8 2.5v7', warn: 'M6 2v4.5M6 9.6v.1', off: 'M3 6h6',
};
const tones = {
  running: 'running', active: 'running', updating: 'running', pending: 'waiting', waiting: 'waiting', succeeded: 'good', 'force-succeeded': 'good', ready: 'good', open: 'good',
  failed: 'bad', unreachable: 'bad', halted: 'bad', paused: 'paused', suspended: 'paused', draining: 'warn', closing: 'warn', 'succeeded-with-failures': 'warn',
};

export const tone = state => tones[state] ?? 'off';
export const stateName = state => state === 'pending' ? 'waiting' : state?.replaceAll('-', ' ') ?? 'not started';
export const icon = state => h('svg.icon', {class: tone(state), viewBox: '0 0 12 12', role: 'img', 'aria-label': stateName(state)}, h('path', {d: shapes[tone(state)]}));
export const badge = state => h('span.badge', {class: tone(state)}, h('span', {'aria-hidden': 'true'}, icon(state)), stateName(state));

export const card = (title, aside, ...body) => h('section.card', h('header', h('h2', title), h('.aside', aside)), body);
export const heading = (title, ...aside) => h('.heading', h('h1', title), aside);

// empty says what to type to fill a view.
export const empty = (text, ...commands) => h('.empty', h('p', text), commands.map(command => h('p', h('code', command))));

export const meter = (part, whole, yours = 0) =>
  h('span.meter', yours > 0 && h('i.yours', {style: {width: percent(yours, whole)}}), h('i', {style: {width: percent(part - yours, whole)}}));
export const legend = (...keys) => h('.legend', keys.map(([look, text]) => h('span', h('i', {class: look}), text)));

// bookings shows each resource that there is any of.
export const bookings = (booked, capacity, yours) => resources.filter(r => capacity[r.key]).map(({key, name, write}) =>
  h('.figure', h('span', name), h('b', write(booked[key]), h('small', ` of ${write(capacity[key])}`)), meter(booked[key], capacity[key], yours?.[key])));

// clipped is a link that may not be wide enough for its name.
export const clipped = (name, props) => h('a', {...props, title: name}, name);
export const nodeLink = name => name && clipped(name, {href: href('nodes', {node: name})});
export const jobLink = (id, text, task) => h('a', {href: href('job', {id, task: task?.toString()})}, text);

// table takes columns as 'Title' or 'Title.class'. One with nothing in it has no title.
export function table(columns, rows) {
  const classes = columns.map(column => column.split('.').slice(1).join(' '));
  return h('.scroll', h('table',
    h('thead', h('tr', columns.map((column, i) => h('th', {class: classes[i]}, rows.some(({cells}) => cells[i] || cells[i] === 0) && column.split('.')[0])))),
    h('tbody', rows.map(({cells, ...props}) => h('tr', props, cells.map((cell, i) => h('td', {class: classes[i]}, cell)))))));
}

// choices are links that set one parameter. Each option is a value, its text and perhaps a count.
export function choices(name, chosen = '', options) {
  return h('.choices', options.map(([value, text, n]) =>
    h('a', {href: altered({[name]: value}), 'aria-current': value === chosen && 'true'}, text, n !== undefined && h('span.count', ` ${number(n)}`))));
}

export function select(label, name, chosen = '', options, alsoChanges) {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  const onchange = e => location.assign(altered({[name]: e.target.value, ...alsoChanges}));
  return h('select', {name, 'aria-label': label, value: chosen, onchange}, all.map(([value, text]) => h('option', {key: value, value}, text)));
}

let typing;

export function search(label, name, value = '') {
  const oninput = e => {
    const {view} = current();
    clearTimeout(typing);
    typing = setTimeout(() => view === current().view && location.replace(altered({[name]: e.target.value.trim()})), 200);
  };
  return h('input', {key: name, type: 'search', name, placeholder: label, 'aria-label': label, autocomplete: 'off', spellcheck: 'false', value, oninput});
}

export function pager(params, shown, total, limit) {
  const offset = Number(params.offset ?? 0), turn = (text, to, possible) => h('a.button', {href: possible && altered({offset: to})}, text);
  return (offset > 0 || total > shown) && h('footer.pager',
    h('span', shown ? `${number(offset + 1)}–${number(offset + shown)} of ${number(total)}` : `past the last of ${number(total)}`),
    turn('Previous', Math.max(Math.min(offset, total) - limit, 0), offset > 0), turn('Next', offset + limit, offset + shown < total));
}

// finding shows what the pool says of something, and its remedy.
export const finding = (state, {message, remedy}, ...more) => h('.finding', {class: tone(state)}, h('p', local(message)), more, remedy && h('p.remedy', h('span', 'Remedy'), remedy));

// Keeps the view that the fragment names up to date.

import {h, patch} from './dom.js';
import {Expired, Refused, connect, hasToken, link, now} from './link.js';
import {current, href} from './route.js';
import {refreshTip} from './tip.js';
import {moment} from './format.js';
import * as overview from './overview.js';
import * as jobs from './jobs.js';
import * as job from './job.js';
import * as nodes from './nodes.js';
import * as queues from './queues.js';
import * as workflows from './workflows.js';
import * as workflow from './workflow.js';
import * as services from './services.js';
import * as reservations from './reservations.js';
import * as events from './events.js';

// A view has load(params, the data before), which fetches, and render(data, params), which describes.
const views = new Map(Object.entries({overview, jobs, job, nodes, queues, workflows, workflow, services, reservations, events}));
const tabs = ['Overview', 'Jobs', 'Nodes', 'Queues', 'Workflows', 'Services', 'Reservations', 'Events'];
const tabOf = view => tabs.find(tab => tab.toLowerCase().startsWith(view));

let shown = {}, trouble, timer, turn = 0;

async function refresh() {
  clearTimeout(timer);
  if (trouble instanceof Expired) return;
  const own = ++turn, {view, params} = current(), hash = location.hash, began = performance.now();
  // What a view has loaded is for the same thing until these change.
  const subject = `${view} ${params.id} ${params.workflow}`, before = shown.subject === subject ? shown : {};
  let next = shown.hash === hash ? shown : {view, subject}, failure;
  try {
    if (!link.user) await connect();
    if (!views.has(view)) throw new Refused('there is no such view');
    next = {view, subject, hash, params, data: await views.get(view).load(params, before.data), at: now()};
  } catch (error) {
    if (error instanceof Refused) next = {view, subject, hash, refusal: error.message, at: now()};
    else [next, failure] = [before.data ? before : next, error];
  }
  if (own !== turn) return;
  if (next.subject !== shown.subject) scrollTo(0, 0);
  [shown, trouble] = [next, failure];
  // The slower the pool answers, the less it is asked.
  if (!document.hidden) timer = setTimeout(refresh, Math.min(Math.max(2000, 5 * (performance.now() - began)), trouble ? 2000 : 20_000));
  draw();
}

function draw() {
  const {view, subject, params, data, refusal} = shown, tab = tabOf(view);
  const status = trouble instanceof Expired ? 'expired' : trouble ? 'stale' : 'live';
  document.title = [data && views.get(view).title?.(data) || tab, 'muster'].filter(Boolean).join(' · ');
  patch(document.getElementById('page'),
    h('header.top', h('.inner',
      h('a.brand', {href: href('overview')}, h('img', {src: 'static/icon.svg', alt: ''}), 'muster'),
      h('nav', tabs.map(name => h('a', {href: href(name.toLowerCase()), 'aria-current': name === tab && 'page'}, name))),
      h('.who', {tabindex: 0, tip: aboutLink}, h('span.pulse', {class: status}, status), link.user))),
    h('', {role: 'status'}, trouble && h('.banner', {class: status}, banner())),
    h('main', {key: subject, class: `${view} ${status}`},
      data && views.get(view).render(data, params),
      refusal && h('section.card.alone', h('h1', 'Nothing to show'), h('p', refusal), h('p', h('a', {href: href(tab?.toLowerCase() ?? 'overview')}, 'Start again')))));
  refreshTip();
}

function aboutLink() {
  return link.user ? `You read as ${link.user}, through node ${link.node} (muster ${link.version}). This link expires at ${moment(link.expires)}.` : 'Not connected';
}

function banner() {
  const age = shown.data ? ` What you see is from ${moment(shown.at)}.` : '';
  if (!(trouble instanceof Expired)) return [h('strong', 'Out of date: '), `${trouble.message}.${age} Trying again.`];
  return [h('strong', hasToken ? 'This link has expired, or its agent has restarted. ' : 'This tab has no link. '), h('code', 'muster dashboard'), ` prints a new one.${age}`];
}

addEventListener('hashchange', refresh);
document.addEventListener('visibilitychange', () => document.hidden ? clearTimeout(timer) : refresh());
refresh();

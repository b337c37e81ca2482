// Services, and how many of their replicas are up.

import {h} from './dom.js';
import {get} from './link.js';
import {amounts, local, number} from './format.js';
import {badge, empty, heading, jobLink, meter, pager, search, table} from './parts.js';

const PAGE = 50;

export const load = ({name, offset}) => get('services', {name, offset, limit: PAGE});

export function render({rows, total}, params) {
  return [
    heading('Services'),
    h('section.card',
      h('header.filters', search('Service', 'name', params.name)),
      rows.length ? table(['Service', 'State', 'Ready', 'Each books', 'User', 'Queue', 'Revision.num', 'Note.rest'], rows.map(row))
        : params.name ? empty('No service matches.')
          : empty('The pool has no services yet. This one keeps two replicas running:', 'echo \'{kind: Service, name: hello, replicas: 2, command: [sleep, 1d]}\' | muster apply -f -'),
      pager(params, rows.length, total, PAGE)),
  ];
}

function row({name, user, queue, replicas, status}) {
  const wanted = replicas ?? 1;
  return {key: name, 'data-service': name, cells: [
    jobLink(status.job, h('span.name', name)), badge(status.state), h('.progress', meter(status.ready, wanted), `${number(status.ready)} of ${number(wanted)}`),
    amounts(status.resources), user, queue, status.revision, local(status.message),
  ]};
}

// The fragment says what is shown, as in #/jobs?user=etl or #/job?id=12. It never holds a credential.

import {query} from './link.js';

export function current() {
  const [, view, search] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  return {view: view || 'overview', params: Object.fromEntries(new URLSearchParams(search))};
}

export const href = (view, params = {}) => `#/${view}?${query(params)}`.replace(/\?$/, '');

// altered is the current view with other parameters, from its first page on.
export function altered(changes) {
  const {view, params} = current();
  return href(view, {...params, offset: '', ...changes});
}

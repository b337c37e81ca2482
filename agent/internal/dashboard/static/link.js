// The page's link to its agent.

// The token leaves the address bar, and so whatever is copied from there. A cookie would go to every port of the host.
const given = new URLSearchParams(location.search).get('token');
if (given) {
  sessionStorage.setItem('token', given);
  history.replaceState(null, '', location.pathname + location.hash);
}
const token = sessionStorage.getItem('token');

// Expired ends the page. Refused is an answer, such as that a job does not exist. Any other error may pass.
export class Expired extends Error {}
export class Refused extends Error {}

// link says who reads, on which node, and until when.
export const link = {};
let skew = 0;

export const now = () => Date.now() + skew;
export const hasToken = Boolean(token);

export async function connect() {
  Object.assign(link, await get('link'));
  skew = Date.parse(link.now) - Date.now();
}

export const query = params => String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));

export async function get(path, params = {}) {
  const patience = 10_000;
  if (!token || now() >= Date.parse(link.expires)) throw new Expired();
  let answer, body;
  try {
    answer = await fetch(`page/${path}?${query(params)}`, {headers: {Authorization: `Bearer ${token}`}, signal: AbortSignal.timeout(patience)});
    body = await answer.text();
  } catch {
    throw new Error('the agent does not answer');
  }
  if (answer.ok) return JSON.parse(body);
  if (answer.status === 401) throw new Expired();
  const message = answer.headers.get('Content-Type') === 'application/json' ? JSON.parse(body).message : body;
  throw answer.status < 500 ? new Refused(message) : new Error(message);
}

// optional is for a part that the page can do without, as when its node is away.
export const optional = promise => promise.then(value => ({value}), error => {
  if (error instanceof Expired) throw error;
  return {problem: error.message};
});

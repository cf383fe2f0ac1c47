// Requests to the admin API, and polling.

export const session = { token: null, lost() {}, troubled() {} };

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Paths are relative to the page, so that a proxy may serve the gateway under a prefix.
async function send(path, init, token = session.token) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...init, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  } catch (error) {
    throw init.signal?.aborted ? error : new Refusal(0, 'the gateway cannot be reached');
  }
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  const refusal = new Refusal(response.status, error?.message ?? error ?? `the gateway answered ${response.status}`);
  if ([401, 403].includes(refusal.status) && token && token === session.token) session.lost(refusal);
  throw refusal;
}

export function get(path, parameters = {}, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return send(query.size ? `${path}?${query}` : path, { signal });
}

// A body that is a string is JSON already.
export const post = (path, body = {}) => send(path, { method: 'POST', body: typeof body === 'string' ? body : JSON.stringify(body) });

export const tryToken = token => send('admin/overview', {}, token);
export const redeem = code => send('admin/login', { method: 'POST', body: JSON.stringify({ code }) }, null);

export const sentence = error => `${error.message[0].toUpperCase()}${error.message.slice(1)}.`;

const troubles = new Map();

function report(source, error) {
  if (error) troubles.set(source, error);
  else troubles.delete(source);
  session.troubled(troubles.values().next().value);
}

// poll runs work until signal aborts, and returns a function that runs it at once.
export function poll(signal, interval, work) {
  let timer, running = false, again = false;
  async function run() {
    clearTimeout(timer);
    if (signal.aborted || (again = running)) return;
    running = true;
    const started = performance.now();
    let failure;
    try {
      await work();
    } catch (error) {
      failure = error;
    }
    running = false;
    if (signal.aborted) return;
    report(run, failure);
    // A slow answer is asked for less often. The jitter keeps a request from always meeting the same replica.
    const pause = Math.max(document.hidden ? 15_000 : interval, Math.min(4 * (performance.now() - started), 30_000));
    timer = setTimeout(run, again ? 0 : pause * (0.7 + 0.6 * Math.random()));
  }
  document.addEventListener('visibilitychange', () => document.hidden || run(), { signal });
  signal.addEventListener('abort', () => report(run));
  run();
  return run;
}

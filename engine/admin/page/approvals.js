// Requests that await a person, and the grants in force.

import { get, poll, post, sentence } from './api.js';
import { badge, block, code, count, empty, facts, fill, h, muted, number, options, panel, redraw, relative, some, table } from './dom.js';

const states = {
  pending: ['warn', 'Pending'], approved: ['good', 'Approved'], granted: ['good', 'Granted'], spent: ['plain', 'Approved and used'],
  denied: ['bad', 'Denied'], revoked: ['plain', 'Revoked'], expired: ['plain', 'Expired'], gone: ['plain', 'No longer on record'],
};

// These can still be used, revoked or outlived.
const inForce = ['approved', 'granted', 'denied'];

const subjectLine = subject => h('div.subject', null,
  muted([subject.scope, subject.action, subject.recursive && 'recursively'].filter(Boolean).join(' ')), block(subject.value));

// A string of several lines reads best unquoted. Anything else is shown as the JSON that was sent.
function argumentLine({ name, json }) {
  const text = json.startsWith('"') && JSON.parse(json);
  return h('div.subject', null, h('code.muted', null, name), block(text && text.includes('\n') ? text : json));
}

function describe(request) {
  const subjects = (request.subjects ?? []).filter(subject => subject.value !== request.tool || !subject.scope.startsWith('mcp_'));
  return facts([
    ['Why', request.why && h('div.prose', null, block(request.why))],
    ['Acts on', subjects.length && some(subjects, subjectLine)],
    ['Arguments', request.arguments ? some(request.arguments, argumentLine) : muted('none')],
    ['Upstream', request.target && block(request.target)],
  ]);
}

function controls(request, act) {
  const reason = h('input', { name: 'reason', maxlength: 1000, placeholder: 'Reason for the model (optional)', 'aria-label': 'Reason', autocomplete: 'off' });
  const note = h('p.muted', { hidden: true }, 'A grant covers every call of this tool by this principal on what this one acts on, whatever its other arguments.');
  const length = h('select', { name: 'for', 'aria-label': 'How long the approval lasts', change: () => { note.hidden = !length.value; } },
    options([['', 'once'], ['15m', 'for 15 min'], ['1h', 'for 1 hour'], ['8h', 'for 8 hours']]));
  return [h('div.actions', null, reason,
    h('button.deny', { click: () => act('deny', { reason: reason.value }) }, 'Deny'),
    h('button.primary.approve', { click: () => act('approve', { reason: reason.value, for: length.value }) }, 'Approve'), length), note];
}

function verdict(status, act) {
  const lasting = inForce.includes(status.state);
  return h('div.actions', null,
    h('p.verdict', null, states[status.state]?.[1], status.by && ` by ${status.by}`, status.reason && `: ${status.reason}`, '. ',
      lasting && muted(status.state === 'denied' ? 'The same call is refused; that ends ' : 'The model can now repeat the call; that ends ', relative(status.expires), '.')),
    lasting && h('button.revoke', { click: () => act('revoke') }, 'Revoke'));
}

// card shows a whole request. Its buttons exist only once the call has been drawn.
function card(request, refresh) {
  const [state, footer, problem] = [h('span'), h('footer'), h('p.message', { role: 'alert' })];
  const element = h('article.request', { 'data-id': request.id, tabindex: -1 },
    h('header', null, h('h3', null, h('a', { href: `#${request.id}` }, code(request.tool))), state),
    h('p.muted', null, request.principal, request.agent && [' in ', request.agent.replace(/^mcp-gateway:/, '')], ' · asked ', relative(request.created)),
    describe(request), footer, problem);
  let current, busy = false;

  function show(status) {
    current = status.state;
    redraw(state, current, () => [current === 'pending' && muted('expires ', relative(status.expires), ' '), badge(...(states[current] ?? ['plain', current]))]);
    redraw(footer, current, () => (current === 'pending' ? controls(request, act) : verdict(status, act)));
  }

  async function update() {
    const before = current;
    const status = await get(`status/${request.id}`).catch(error => error.status === 404 && { state: 'gone' });
    if (status && current === before) show(status); // or else a decision has overtaken this answer
  }

  async function act(verb, body) {
    // The second press of a double click must not reach the button that has taken the first one's place.
    if (busy) return;
    busy = true;
    try {
      show(await post(`${verb}/${request.id}`, body));
      fill(problem);
      element.focus({ preventScroll: true });
    } catch (error) {
      fill(problem, sentence(error));
      await update();
    }
    setTimeout(() => { busy = false; }, 400);
    refresh();
  }

  show(request);
  return { element, update, pending: () => current === 'pending', inForce: () => inForce.includes(current) };
}

// A card stays where it is once decided, and new ones go below, so that no other request slides under the pointer.
export function approvalsPanel({ signal, watch, refresh }) {
  const cards = new Map();
  const [list, rest, total] = [h('div.requests'), h('div'), h('span.muted')];
  let room = 10, latest, loading = false;

  async function load() {
    if (loading) return;
    loading = true;
    const waiting = new Set(latest.pending.map(request => request.id));
    for (const [id, known] of cards) if (known.pending() && !waiting.has(id)) known.update();
    for (const known of [...cards.values()].filter(known => known.inForce()).slice(-10)) known.update();
    const unseen = () => latest.pending.filter(request => !cards.has(request.id));
    const free = room - [...cards.values()].filter(known => known.pending()).length;
    // One that fails to load is tried again at the next poll.
    const loaded = await Promise.allSettled(unseen().slice(0, Math.max(free, 0)).map(request => get(`status/${request.id}`, {}, signal)));
    for (const { value: request } of loaded.filter(result => result.value)) {
      cards.set(request.id, card(request, refresh));
      list.append(cards.get(request.id).element);
    }
    loading = false;
    redraw(total, latest.pending_total, n => n > 0 && `${number(n)} pending`);
    redraw(rest, { shown: cards.size > 0, more: unseen().length + latest.pending_total - latest.pending.length }, ({ shown, more }) => {
      if (more > 0) return h('button.more', { click: () => { room += 25; load(); } }, `Show more of ${count(more, 'further request')}`);
      return !shown && empty('Nothing is waiting for you', 'A call that matches a ', code('require_approval'), ' rule appears here.');
    });
  }

  watch(state => {
    latest = state.queue;
    load();
  });
  return panel('Approvals', total, list, rest);
}

export function grantsPanel({ watch }) {
  const element = h('div.optional');
  watch(({ queue }) => redraw(element, queue.grants, grants => grants.length > 0 &&
    panel('Grants in force', muted(number(queue.grants_total)), table(['Tool', 'Principal', 'Granted by', 'Ends'],
      grants.map(grant => [h('a', { href: `#${grant.id}` }, code(grant.tool)), grant.principal, grant.by, relative(grant.expires)])))));
  return element;
}

export function requestView({ signal, refresh }, id) {
  const body = h('div');
  let shown;
  poll(signal, 3000, async () => {
    if (shown) return shown.update();
    try {
      shown = card(await get(`status/${id}`, {}, signal), refresh);
      fill(body, shown.element);
    } catch (error) {
      if (error.status !== 404) throw error;
      redraw(body, id, () => empty('No such request', 'It has lapsed, or belongs to a gateway with another config. ',
        h('a', { href: `#activity?text=${id}` }, 'Look for it in the audit log'), '.'));
    }
  });
  return h('div.narrow', null, panel('Approval request', h('a', { href: '#overview' }, 'All approvals'), body));
}

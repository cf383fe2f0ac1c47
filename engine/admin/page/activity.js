// The audit log, with one row for each call or event.

import { get, poll, sentence } from './api.js';
import { arrange, badge, block, clip, clock, code, count, decisionBadge, empty, facts, field, fill, h, heading, muted, number, options, panel, redraw, some, subjectOf, subjectText } from './dom.js';
import { Feed } from './feed.js';

const columns = ['Time', 'Decision', 'Tool', 'Subject', 'Caller', 'Outcome'];
const activityLink = (filter, ...text) => h('a', { href: `#activity?${new URLSearchParams(filter)}` }, text);
// A host that has no connection of its own is known only by its name and principal.
const sessionFilter = ({ host_session: connection, session_id: name, principal = '' }) => (connection ? { session_id: connection } : { session_id: name, principal });
const duration = ms => (ms < 1000 ? `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function summarise(entries) {
  const all = entries.filter(entry => entry.result && entry.request);
  // A call that waited is decided again, and the last decision is the one that held.
  const checks = all.slice(Math.max(all.findLastIndex(check => check.call), 0));
  const decision = checks[0]?.call?.decision ?? checks.at(-1)?.result.decision;
  const projected = checks.filter(check => !check.request.scope.startsWith('mcp_'));
  const deciding = projected.filter(check => check.result.decision === decision);
  const telling = deciding.find(check => check.request.action !== 'read') ?? deciding[0] ?? projected[0];
  return { first: entries[0], checks: all, decision, telling, more: projected.length - 1, end: entries.findLast(entry => entry.outcome) };
}

// The meta has each argument as text, so numbers keep their digits.
const argumentsOf = checks => Object.entries(checks[0]?.request.meta ?? {})
  .filter(([name]) => name.startsWith('arg_')).map(([name, value]) => [name.slice(4), value]);

function outcomeOf({ outcome, duration_ms: ms }) {
  const status = outcome.status.replace('_', ' ');
  if (outcome.findings) return badge('flag', outcome.status === 'ok' ? 'flagged' : status);
  return outcome.status === 'refused' ? muted('not run') : [h(outcome.status === 'ok' ? 'span' : 'span.failed', null, status), ' ', muted(duration(ms))];
}

function cells(entries) {
  const { first, checks, decision, telling, more, end } = summarise(entries);
  const caller = [first.principal, first.agent_id?.replace(/^mcp-gateway:/, '')].filter(Boolean).join(' · ');
  if (!decision && !end) {
    const { status, tool, reason, error, by } = first.fields ?? {};
    return [badge('plain', first.type), code(clip(first.tool ?? tool ?? '')), muted(clip([status, by && `by ${by}`, reason ?? error].filter(Boolean).join(' · ').split('\n')[0])), caller, ''];
  }
  return [
    decision && decisionBadge(decision), code(clip(first.tool ?? '')),
    telling ? [telling.request.action && muted(telling.request.action, ' '), code(clip(subjectOf(telling.request))), more > 0 && muted(` +${more}`)]
      : h('code.muted', null, clip(argumentsOf(checks).map(pair => pair.join(': ')).join(', '))),
    first.session_id ? Object.assign(activityLink(sessionFilter(first), clip(caller)), { title: 'This session\'s calls' }) : caller,
    end && outcomeOf(end),
  ];
}

const checkLine = ({ request, result }) => h('div.check', null, decisionBadge(result.decision), h('div', null,
  subjectText(request),
  h('p', null, result.reason, ' ', h('code.muted', null, result.matched_rule))));

function details(entries) {
  const { first, checks, end } = summarise(entries);
  const args = argumentsOf(checks);
  const approval = checks.findLast(check => check.result.approval_id)?.result.approval_id ?? first.fields?.approval_id;
  return facts([
    ['Checks', checks.length && some(checks, checkLine)],
    ['Arguments', args.length && some(args, ([name, value]) => h('div.subject', null, h('code.muted', null, name), block(value)))],
    ['Outcome', end && [end.outcome.status, end.outcome.result_bytes && `, ${count(end.outcome.result_bytes, 'byte')}`, end.outcome.detail && block(end.outcome.detail)]],
    ['Findings', end?.outcome.findings?.join(', ')],
    ...Object.entries(first.fields ?? {}).filter(([name]) => name !== 'approval_id').map(([name, value]) => [name, block(value)]),
    ['Approval', /^ap_[0-9a-f]{32}$/.test(approval) && h('a', { href: `#${approval}` }, code(approval))],
    ['Session', first.session_id && activityLink(sessionFilter(first), code(first.host_session ?? first.session_id))],
    ['Call', first.call_id && code(first.call_id)],
    ['Time', code(first.timestamp)],
    ['Config', first.config_hash && code(first.config_hash.slice(0, 12))],
  ]);
}

// wholeCall fetches the entries that a filter or the page's end left out.
async function wholeCall(feed, entries) {
  const { call_id: id, timestamp, duration_ms: ms, type } = entries[0];
  if (!['check', 'outcome'].includes(type) || entries[0].call && entries.at(-1).outcome && !feed.filter.text) return entries;
  const since = new Date(Date.parse(timestamp) - ms - 1000).toISOString();
  for (let tries = 4 * feed.logs.size; tries > 0; tries--) {
    const page = await get('admin/audit', { call_id: id, since, limit: 1000 }, feed.signal);
    const found = page.entries.filter(entry => ['check', 'outcome'].includes(entry.type));
    if (found.length > 0) return found.reverse();
  }
  return entries;
}

function row(feed, time, opened) {
  const toggle = h('button.toggle', { 'aria-expanded': 'false', title: 'Details' }, clock(time));
  const slots = columns.slice(1).map(() => h('td'));
  const detail = h('td', { colspan: columns.length });
  const below = h('tr.detail', { hidden: true }, detail);
  let entries;

  function click(event) {
    if (event.target.closest('a') || event.detail > 0 && String(getSelection())) return;
    below.hidden = !below.hidden;
    toggle.ariaExpanded = String(!below.hidden);
    if (below.hidden) return;
    opened();
    fill(detail, details(entries));
    wholeCall(feed, entries).then(whole => whole === entries || fill(detail, details(whole)), error => detail.append(h('p.message', null, sentence(error))));
  }

  return {
    element: h('tbody', null, h('tr.entry', { click }, h('td', null, toggle), slots), below),
    show(latest) {
      if (latest.length !== entries?.length) cells(latest).forEach((content, i) => fill(slots[i], content));
      entries = latest;
    },
  };
}

// feedTable returns an element and the function that brings it up to date with a feed.
function feedTable(feed, { most, opened, nothing }) {
  const head = heading(columns);
  const [grid, note] = [h('table.feed', { hidden: true }, head), h('div', null, h('p.empty', null, 'Reading the log…'))];
  let rows = new Map();
  function draw() {
    // The log filters single checks, and a call that one check allows may yet be denied by another.
    const fits = ([, entries]) => !feed.filter.decision || summarise(entries).decision === feed.filter.decision.toUpperCase();
    rows = new Map(feed.groups().filter(fits).slice(0, most).map(([key, entries]) => {
      const shown = rows.get(key) ?? row(feed, entries[0].timestamp, opened);
      shown.show(entries);
      return [key, shown];
    }));
    arrange(grid, [head, ...[...rows.values()].map(shown => shown.element)]);
    grid.hidden = rows.size === 0;
    redraw(note, grid.hidden, none => none && nothing());
    return rows.size;
  }
  return { element: [h('div.scroll', null, grid), note], draw, isOpen: () => grid.querySelector('.detail:not([hidden])') };
}

const noCalls = () => empty('No calls yet', 'Calls appear here as hosts make them.');

export function latestCalls({ signal }) {
  const feed = new Feed({}, 60, signal);
  const { element, draw, isOpen } = feedTable(feed, { most: 6, opened() {}, nothing: noCalls });
  poll(signal, 2000, () => isOpen() || feed.newer().then(draw));
  return panel('Latest activity', h('a', { href: '#activity' }, 'All activity'), element);
}

const kinds = [
  ['', 'Everything'], ['decision=allow', 'Allowed'], ['decision=deny', 'Denied'], ['decision=require_approval', 'Asked for approval'],
  ['flagged=true', 'Flagged results'], ['type=approval', 'Approval events'], ['type=quarantine', 'Quarantines'], ['type=pin', 'Pin changes'], ['type=reload', 'Reloads'],
];

function filterForm(parameters, apply) {
  const input = (name, attributes) => h('input', { name, value: parameters.get(name), autocomplete: 'off', spellcheck: 'false', ...attributes });
  const chosen = kinds.findLast(([kind]) => !kind || parameters.has(...kind.split('=')))[0];
  let timer;
  function changed(event) {
    event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(() => form.isConnected && apply(read()), event.type === 'input' && event.target.name !== 'kind' ? 300 : 0);
  }
  function read() {
    const { kind, ...typed } = Object.fromEntries(new FormData(form));
    return Object.fromEntries([...new URLSearchParams(kind), ...Object.entries(typed)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
  }
  const form = h('form.filters', { role: 'search', input: changed, submit: changed },
    field('Text', input('text', { type: 'search', placeholder: 'A path, an id, any text  ( / )' })),
    field('Show', h('select', { name: 'kind' }, options(kinds, chosen))),
    field('Tool', input('tool', { placeholder: 'fs:write_*' })),
    field('Principal', input('principal')),
    field('Session', input('session_id')));
  return { form, read };
}

export function activityView(view) {
  const [body, total] = [h('div'), h('span.muted')];
  const live = h('input', { id: 'live', type: 'checkbox', change: () => live.checked && start(read()) });
  const { form, read } = filterForm(view.parameters, filter => {
    history.replaceState(null, '', `#activity?${new URLSearchParams(filter)}`.replace(/\?$/, ''));
    start(filter);
  });
  let search;

  function start(filter) {
    search?.abort();
    search = new AbortController();
    const signal = AbortSignal.any([view.signal, search.signal]);
    const feed = new Feed(filter, 300, signal);
    const pause = () => { live.checked = false; }; // rows must not move while they are read
    const nothing = Object.keys(filter).length === 0 ? noCalls
      : () => empty('Nothing matches', 'Text is matched in the same letter case, and a tool by its whole name or a pattern with ', code('*'), '.');
    const { element, draw } = feedTable(feed, { opened: pause, nothing });
    const older = h('button.more', { id: 'older', hidden: true, click: showOlder }, 'Show older');

    function update() {
      redraw(total, [draw(), feed.logs.size, feed.full], ([rows, logs, full]) => [
        count(rows, 'row'), logs > 1 && ` from ${number(logs)} replicas' logs`, full && '; narrow the filter to see older ones']);
      older.hidden = !feed.cursor || feed.full;
    }

    function showOlder() {
      pause();
      feed.older().then(update, error => signal.aborted || redraw(total, sentence(error), text => text));
    }

    live.checked = true;
    fill(body, element, older);
    poll(signal, 1500, () => live.checked && feed.newer().then(update));
  }

  start(read());
  return panel('Activity', h('span.actions', null, total, h('label.switch', null, live, 'Live')), form, body);
}

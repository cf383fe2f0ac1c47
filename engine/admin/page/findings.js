// What scanning and the pins have noted: changed definitions, suspect definitions and withheld results.

import { get, poll, post, sentence } from './api.js';
import { badge, block, code, count, empty, fill, h, muted, number, panel, redraw, relative, some } from './dom.js';

// Gateways that run the same upstream report the same items.
export function definitionFindings({ gateways }) {
  const items = new Map(gateways.flatMap(gateway => gateway.findings).map(item => [JSON.stringify(item), item]));
  return [...items.values()].sort((a, b) => b.quarantined - a.quarantined || b.score - a.score);
}

const evidence = findings => some(findings ?? [], ({ rule, place, excerpt }) => h('div.subject', null, muted(rule, ' at ', code(place)), block(excerpt)), 5);

const definition = item => h('article.request', null,
  h('header', null, h('h3', null, code(item.name)), item.quarantined ? badge('bad', 'Quarantined') : badge('warn', 'Noted')),
  h('p.muted', null, [item.kind, item.score > 0 && `score ${item.score}`, item.reason].filter(Boolean).join(' · ')),
  evidence(item.findings));

const result = item => h('article.request', null,
  h('header', null, h('h3', null, code(item.tool)), badge('flag', 'Withheld')),
  h('p.muted', null, item.principal, ' · ', relative(item.time), ` · score ${item.score} · ${count(item.bytes, 'byte')} · call `,
    h('a', { href: `#activity?${new URLSearchParams({ flagged: true, text: item.id })}` }, code(item.id))),
  evidence(item.findings));

function diffLine(line) {
  const tone = { '-': 'removed', '+': 'added', '@': 'place' }[line[2]];
  return h(tone ? `div.${tone}` : 'div.muted', null, block(line.slice(2)));
}

function change(item, approved) {
  const problem = h('p.message', { role: 'alert' });
  const approve = () => post('admin/pins/approve', { name: item.name, fingerprint: item.fingerprint }).then(() => {
    fill(footer, h('p.verdict', null, 'Approved. Running gateways now trust this definition.'));
    approved();
  }, error => fill(problem, sentence(error)));
  const footer = h('footer', null, item.configured
    ? h('p.muted', null, 'A drop-in pins this tool. To approve, put the offered fingerprint under ', code('pins.tools'), '.')
    : h('div.actions', null, h('button.approve', { click: approve }, 'Approve this definition')));
  return h('article.request', null,
    h('header', null, h('h3', null, code(item.name)), item.latest ? badge('warn', 'Changed') : badge('plain', 'Earlier or other variant')),
    h('p.muted', null, 'seen ', relative(item.seen)),
    h('div.diff', null, some(item.diff.trimEnd().split('\n').slice(1), diffLine, 60)), footer, problem);
}

export function findingsView({ signal, watch, refresh }) {
  const [changes, changeNote, changeTotal, definitions, results] = [h('div.requests'), h('div'), h('span.muted'), h('div.requests'), h('div.requests')];
  // As with approvals, a change keeps its place, so that a newer definition never appears under the button of the one that was read.
  const shown = new Set();
  poll(signal, 5000, async () => {
    const [pins, withheld] = await Promise.all([get('admin/pins', {}, signal), get('admin/withheld', {}, signal)]);
    const fresh = pins.changes.filter(item => !shown.has(item.name + item.fingerprint));
    for (const item of fresh) shown.add(item.name + item.fingerprint);
    if (fresh.length > 0) changes.append(some(fresh, item => change(item, refresh)));
    redraw(changeTotal, pins.total, n => n > 0 && `${number(n)} to review`);
    redraw(changeNote, shown.size === 0, none => none && empty('No definition has changed', 'A tool is pinned when first seen. If its server later changes it, the difference appears here.'));
    redraw(results, withheld.results.reverse(), items => (items.length > 0 ? some(items, result)
      : empty('No result has been withheld', 'A result that looks like a prompt injection is kept from the model and listed here.')));
  });
  watch(state => redraw(definitions, [definitionFindings(state), state.gateways.length > 0], ([items, running]) => {
    if (items.length > 0) return some(items, definition);
    return running ? empty('Nothing found', 'Scanning has noted nothing in the definitions that running gateways have seen.')
      : empty('No gateway is running', 'To scan the upstreams without one, run ', code('mcp-gateway scan'), '.');
  }));
  return h('div.narrow.stack', null,
    panel('Changed definitions', changeTotal, changes, changeNote),
    panel('Quarantined and suspect definitions', null, definitions),
    panel('Withheld results', null, results));
}

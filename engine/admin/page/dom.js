// Building blocks. Every string reaches the page through h, as a text node with hidden characters spelt out.

const hiddenRun = /(?:(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+/gu;
const named = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function spell(character) {
  const hex = character.codePointAt(0).toString(16);
  return named[character] ?? (hex.length > 4 ? `\\U${hex.padStart(8, '0')}` : `\\u${hex.padStart(4, '0')}`);
}

function appendText(parent, text) {
  let done = 0;
  for (const run of text.matchAll(hiddenRun)) {
    const mark = document.createElement('span');
    mark.className = 'hidden-character';
    mark.title = 'Characters that would not show';
    mark.textContent = Array.from(run[0], spell).join('');
    parent.append(text.slice(done, run.index), mark);
    done = run.index + run[0].length;
  }
  parent.append(text.slice(done));
}

// append takes nodes, strings, numbers and arrays of them, and skips null, undefined and false.
function append(parent, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) parent.append(child);
    else if (child != null && child !== false) appendText(parent, String(child));
  }
  return parent;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  return append(element, children);
}

// h('tag.class', attributes, ...children). An attribute that is a function listens for the event of its name.
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = build(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export function fill(parent, ...children) {
  parent.replaceChildren();
  return append(parent, children);
}

const drawn = new WeakMap();

// redraw fills parent only if data has changed, so that polling keeps focus and selection.
export function redraw(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) !== key) fill(parent, draw(data));
  drawn.set(parent, key);
}

// arrange makes nodes the children of parent, without moving those that are in place.
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// block shows text of many lines. What is left out is counted on a button, so padding cannot hide an ending.
export function block(text) {
  const content = h('pre');
  const more = h('button.more', { type: 'button', click: () => reveal(50_000) });
  const element = h('div.block', null, content, more);
  let shown = 0;
  function reveal(length) {
    if (text.codePointAt(shown + length - 1) > 0xffff) length++;
    text.slice(shown, shown += length).split('\n').forEach((line, i) => {
      if (i > 0) content.append('\n');
      append(content, [line]);
    });
    if (shown >= text.length) more.remove();
    else fill(more, `Show ${count(text.length - shown, 'more character')}`);
  }
  reveal(text.slice(0, 1200).split('\n').slice(0, 14).join('\n').length);
  return element;
}

// some draws the first of many items, and a button for more.
export function some(items, draw, first = 20) {
  const list = h('div.stack', null, items.slice(0, first).map(draw));
  if (items.length > first) {
    const rest = items.slice(first);
    const more = h('button.more', { type: 'button', click: () => more.replaceWith(some(rest, draw, 200)) }, `Show ${number(rest.length)} more`);
    list.append(more);
  }
  return list;
}

export const number = n => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const code = text => h('code', null, text);
export const muted = (...children) => h('span.muted', null, children);
export const clip = (text, length = 200) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const empty = (title, ...hint) => h('div.empty', null, h('strong', null, title), h('p', null, hint));
export const field = (label, control) => h('label.field', null, h('span', null, label), control);
export const options = (choices, chosen) => choices.map(([value, label]) => h('option', { value, selected: value === chosen }, label));
export const facts = pairs => h('dl', null, pairs.filter(pair => pair?.[1]).map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));

export const panel = (title, aside, ...body) =>
  h('section.panel', { 'aria-label': title }, h('header', null, h('h2', null, title), aside), body);

export const heading = columns => h('thead', null, h('tr', null, columns.map(name => h('th', { scope: 'col' }, name))));

export const table = (columns, rows) => h('div.scroll', null, h('table', null, heading(columns),
  h('tbody', null, rows.map(cells => h('tr', null, cells.map(cell => h('td', null, cell)))))));

const decisions = { ALLOW: ['good', 'Allow'], DENY: ['bad', 'Deny'], REQUIRE_APPROVAL: ['warn', 'Ask'] };
export const decisionBadge = decision => badge(...(decisions[decision] ?? ['plain', decision]));

export const subjectOf = ({ path, url, domain, command }) => path ?? url ?? domain ?? command ?? '';
export const subjectText = subject => [muted(subject.scope, subject.action && ` ${subject.action}`, ' '), code(subjectOf(subject))];

// The gateway's clock decides what has expired, so times are told against it.
let skew = 0;
export const setClock = now => { skew = Date.parse(now) - Date.now(); };

function distance(time) {
  const seconds = (Date.parse(time) - Date.now() - skew) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => Math.abs(seconds) >= size * 1.5) ?? [1, 's'];
  const amount = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return Math.abs(seconds) < 2 ? 'just now' : seconds > 0 ? `in ${amount}` : `${amount} ago`;
}

export const relative = time => h('time.relative', { datetime: time, title: new Date(time).toLocaleString() }, distance(time));

export function tick() {
  for (const element of document.querySelectorAll('time.relative')) element.textContent = distance(element.dateTime);
}

const two = n => String(n).padStart(2, '0');
export const day = date => date.toLocaleDateString('en', { month: 'short', day: 'numeric' });
export const minute = date => `${two(date.getHours())}:${two(date.getMinutes())}`;

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return h('time', { datetime: time, title: time }, !today && `${day(date)} `, `${minute(date)}:${two(date.getSeconds())}`);
}

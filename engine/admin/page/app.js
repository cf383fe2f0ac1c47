// The frame of the page: navigation, banners, and the state that all views share.

import { activityView, latestCalls } from './activity.js';
import { get, poll, sentence, session } from './api.js';
import { approvalsPanel, grantsPanel, requestView } from './approvals.js';
import { chartPanel } from './chart.js';
import { block, empty, fill, h, number, redraw, setClock, tick } from './dom.js';
import { explainView } from './explain.js';
import { definitionFindings, findingsView } from './findings.js';
import { followLink, logOut, rememberRequest, setUp } from './login.js';
import { upstreamsPanel, upstreamsView } from './upstreams.js';

const overviewView = view => [
  h('div.columns', null,
    h('div.stack.tall', null, approvalsPanel(view), grantsPanel(view)),
    h('div.stack', null, chartPanel(view), upstreamsPanel(view))),
  latestCalls(view),
];

// A view gets {signal, parameters, watch, refresh}, and returns its content. Its signal aborts when it is left.
const views = [
  { name: 'overview', title: 'Overview', draw: overviewView, attention: state => state.queue.pending_total },
  { name: 'activity', title: 'Activity', draw: activityView },
  { name: 'upstreams', title: 'Upstreams', draw: upstreamsView },
  { name: 'findings', title: 'Findings', draw: findingsView, attention: state => definitionFindings(state).filter(item => item.quarantined).length },
  { name: 'explain', title: 'Explain', draw: explainView },
];

let frame; // while logged in

function openFrame() {
  frame?.close();
  const lifetime = new AbortController();
  const main = h('main', { tabindex: -1 });
  const trouble = h('div', { role: 'alert' });
  const notices = h('div', { role: 'status' });
  const who = h('span.muted');
  const tabs = views.map((view, i) => {
    const counter = h('span');
    return { view, counter, link: h('a', { href: `#${view.name}`, 'aria-keyshortcuts': i + 1, title: `Shortcut: ${i + 1}` }, view.title, counter) };
  });
  let state, title, visit, watchers = [];

  const retitle = () => { document.title = `${state?.queue.pending_total ? `(${state.queue.pending_total}) ` : ''}${title} · mcp-gateway`; };

  function watch(watcher) {
    watchers.push(watcher);
    if (state) watcher(state);
  }

  function route() {
    const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
    const view = /^ap_[0-9a-f]{32}$/.test(name)
      ? { title: 'Request', draw: view => requestView(view, name) }
      : views.find(view => view.name === name) ?? views[0];
    visit?.abort();
    [visit, watchers, title] = [new AbortController(), [], view.title];
    for (const tab of tabs) tab.link.ariaCurrent = tab.view === view ? 'page' : null;
    fill(main, h('h1.unseen', null, title), view.draw({ signal: visit.signal, parameters: new URLSearchParams(query), watch, refresh }));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    retitle();
  }

  session.troubled = error => redraw(trouble, error ? sentence(error) : '', text => text && h('p.banner.bad', null, text, ' What is shown may be out of date; trying again.'));

  const refresh = poll(lifetime.signal, 2000, async () => {
    const [overview, queue] = await Promise.all([get('admin/overview', {}, lifetime.signal), get('admin/approvals', {}, lifetime.signal)]);
    state = { ...overview, queue };
    setClock(state.now);
    redraw(who, state.principal, name => name);
    redraw(notices, { rejected: rejections(state), audit: state.config.audit }, drawNotices);
    for (const { view, counter } of tabs) redraw(counter, view.attention?.(state) ?? 0, n => n > 0 && h('span.counter', null, number(n)));
    for (const watcher of watchers) watcher(state);
    retitle();
    tick();
  });

  fill(document.body,
    h('header.top', null,
      h('span.brand', null, h('img', { src: 'dashboard/icon.svg', alt: '' }), 'mcp-gateway'),
      h('nav', { 'aria-label': 'Sections' }, tabs.map(tab => tab.link)),
      h('span.account', null, who, h('button.quiet', { id: 'logout', click: logOut }, 'Log out'))),
    h('div.page', null, trouble, notices, main));
  route();
  frame = {
    route,
    close() {
      lifetime.abort();
      visit.abort();
      frame = null;
    },
  };
}

function rejections({ config, gateways }) {
  return [...new Set([config.rejected, ...gateways.map(gateway => gateway.last_reload?.error)].filter(Boolean))];
}

const drawNotices = ({ rejected, audit }) => [
  rejected.map(error => h('div.banner.warn', null, h('strong', null, 'The last config edit was rejected.'), ' The last good config stays in force.', block(error))),
  !audit && h('p.banner.warn', null, 'The audit log is off (audit.enabled), so new calls are not listed or counted.'),
];

addEventListener('hashchange', async () => {
  if (await followLink()) return;
  if (frame) frame.route();
  else rememberRequest();
});

// No key decides anything: an approval takes a press of its own button.
addEventListener('keydown', event => {
  if (!frame || event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input, textarea, select')) return;
  const view = views[event.key - 1];
  const search = event.key === '/' && document.querySelector('input[type=search]');
  if (view) location.hash = view.name;
  if (search) search.focus();
  if (view || search) event.preventDefault();
});

setUp(openFrame, () => frame?.close()).catch(error => fill(document.body, empty('The dashboard could not start', sentence(error))));

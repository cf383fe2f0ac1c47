// Logging in and out. Web storage, unlike a cookie, belongs to one port and is sent nowhere by itself.

import { get, post, redeem, sentence, session, tryToken } from './api.js';
import { code, field, fill, h } from './dom.js';

const tokenKey = `mcp-gateway token ${location.pathname}`;
const wantedKey = `mcp-gateway wanted ${location.pathname}`;
const tabs = new BroadcastChannel(tokenKey);

let byLink, entered;

// A link's token dies with the dashboard, so it may outlive a tab. A principal's own token must not.
const storage = () => (byLink ? localStorage : sessionStorage);

export async function setUp(onEnter, onLeave) {
  byLink = (await get('admin/login')).method === 'link';
  entered = onEnter;
  session.lost = refusal => {
    if (storage().getItem(tokenKey) === session.token) storage().removeItem(tokenKey);
    session.token = null;
    onLeave();
    showForm(refusal && `You were logged out: ${refusal.message}.`);
  };
  // An approval's link opens a new tab, which asks the open ones for their login.
  tabs.onmessage = ({ data }) => {
    if (data.ask && session.token) tabs.postMessage({ token: session.token });
    else if (data.token && !session.token) enter(data.token);
    else if (data.logout && session.token) session.lost();
  };
  if (await followLink()) return;
  if (storage().getItem(tokenKey)) return enter(storage().getItem(tokenKey));
  showForm();
  tabs.postMessage({ ask: true });
}

function enter(token) {
  session.token = token;
  storage().setItem(tokenKey, token);
  entered();
}

function share(token) {
  localStorage.removeItem(wantedKey);
  enter(token);
  tabs.postMessage({ token });
}

// followLink uses the address if it is a login link, and reports whether it was.
export async function followLink() {
  const secret = location.hash.match(/^#login=(.*)/)?.[1];
  if (secret === undefined || !byLink) return false;
  history.replaceState(null, '', location.pathname + (localStorage.getItem(wantedKey) ?? ''));
  try {
    share((await redeem(secret)).token);
  } catch (error) {
    if (storage().getItem(tokenKey)) enter(storage().getItem(tokenKey));
    else showForm(sentence(error));
  }
  return true;
}

export async function logOut() {
  if (byLink) await post('admin/logout').catch(() => {}); // a dashboard that has stopped has no logins left
  tabs.postMessage({ logout: true });
  session.lost();
}

// rememberRequest lets the tab in which a login link is opened land on the request that this one was opened for.
export function rememberRequest() {
  if (byLink && location.hash.startsWith('#ap_')) localStorage.setItem(wantedKey, location.hash);
}

function showForm(problem) {
  rememberRequest();
  const message = h('p.message', { role: 'alert' }, problem);
  const secret = h('input', { id: 'secret', type: 'password', required: true, autocomplete: byLink ? 'off' : 'current-password' });

  async function submit(event) {
    event.preventDefault();
    const text = secret.value.trim();
    try {
      if (byLink) return share((await redeem(text.replace(/.*#login=/, ''))).token);
      if (!/^[ -~]+$/.test(text)) throw new Error('a token has only plain letters, digits and punctuation');
      await tryToken(text);
      share(text);
    } catch (error) {
      fill(message, sentence(error));
    }
  }

  const resend = () => post('admin/link').then(() => 'A link is waiting in the terminal.', sentence).then(text => fill(message, text));

  document.title = 'Log in · mcp-gateway';
  fill(document.body, h('main.login', null, h('form.panel', { submit },
    h('h1.brand', null, h('img', { src: 'dashboard/icon.svg', alt: '' }), 'mcp-gateway'),
    h('p', null, byLink
      ? ['Open the one-time link that ', code('mcp-gateway dashboard'), ' printed in its terminal, or paste it here.']
      : ['Log in with the token of a principal that has ', code('admin: true'), '. It is kept until you close the tab.']),
    location.hash.startsWith('#ap_') && h('p.muted', null, 'You will then see the request that awaits you.'),
    field(byLink ? 'Login link' : 'Admin token', secret),
    h('div.actions', null, h('button.primary', null, 'Log in'), byLink && h('button', { id: 'resend', type: 'button', click: resend }, 'Print a new link')),
    message)));
  secret.focus();
}

// The health of upstreams, and the gateways that run them.

import { badge, block, code, count, empty, h, muted, number, panel, redraw, relative, table } from './dom.js';

// From the worst to the best.
const phases = { down: ['bad', 'Down'], starting: ['warn', 'Starting'], ready: ['good', 'Ready'], idle: ['plain', 'Idle'] };
const phaseBadge = status => badge(...(phases[status] ?? ['plain', status]));
const place = gateway => `${gateway.hostname}, pid ${gateway.pid}`;

// byNamespace returns each upstream with its instances in all gateways, the worst first.
function byNamespace({ config, gateways }) {
  const order = Object.keys(phases);
  const upstreams = new Map(config.upstreams.map(namespace => [namespace, []]));
  for (const gateway of gateways) {
    for (const instance of gateway.upstreams) {
      if (!upstreams.has(instance.namespace)) upstreams.set(instance.namespace, []);
      upstreams.get(instance.namespace).push({ ...instance, place: place(gateway) });
    }
  }
  return [...upstreams].map(([namespace, instances]) => [namespace, instances.sort((a, b) => order.indexOf(a.status) - order.indexOf(b.status))]);
}

const noUpstreams = () => empty('No upstreams', 'Add one with ', code('mcp-gateway add'), ', or import a host\'s with ', code('mcp-gateway init --from'), '.');
const notRunning = () => badge('plain', 'Not running');

export function upstreamsPanel({ watch }) {
  const [body, running] = [h('div'), h('a', { href: '#upstreams' })];
  watch(state => {
    redraw(running, state.gateways.length, n => (n > 0 ? `${count(n, 'gateway')} running` : 'No gateway running'));
    redraw(body, byNamespace(state), upstreams => (upstreams.length === 0 ? noUpstreams() : h('ul.health', null, upstreams.map(([namespace, instances]) => {
      const [worst] = instances;
      const alike = instances.filter(instance => instance.status === worst.status).length;
      return h('li', null, code(namespace),
        muted(worst?.error ?? (worst?.tools > 0 && count(worst.tools, 'tool'))),
        alike < instances.length && muted(`${alike} of ${instances.length}`), worst ? phaseBadge(worst.status) : notRunning());
    }))));
  });
  return panel('Upstreams', running, body);
}

const instanceRow = instance => [
  code(instance.namespace), phaseBadge(instance.status), instance.revision ? number(instance.tools) : '', h('span.unbroken', null, instance.revision),
  h('span.unbroken', null, instance.principal && `${instance.principal} · `, muted(instance.place)),
  [instance.error && h('div.prose.failed', null, block(instance.error)), instance.output && h('div.output', null, block(instance.output.join('\n'))),
    instance.retry_at && muted('next try ', relative(instance.retry_at))],
];

const gatewayRow = (gateway, hash) => [
  place(gateway), gateway.mode, gateway.release, relative(gateway.started),
  [code(gateway.config_hash.slice(0, 8)), gateway.config_hash !== hash && [' ', badge('warn', 'Differs')]],
  gateway.last_reload
    ? [gateway.last_reload.applied ? badge('good', 'Applied') : badge('bad', 'Rejected'), ' ', relative(gateway.last_reload.time)]
    : muted('none since it started'),
];

export function upstreamsView({ watch }) {
  const [upstreams, gateways] = [h('div'), h('div')];
  watch(state => {
    redraw(upstreams, byNamespace(state), all => (all.length === 0 ? noUpstreams() : table(['Upstream', 'Status', 'Tools', 'Protocol', 'Runs for', 'Problem'],
      all.flatMap(([namespace, instances]) => (instances.length > 0 ? instances.map(instanceRow) : [[code(namespace), notRunning(), '', '', '', '']])))));
    redraw(gateways, [state.gateways, state.config.hash], ([all, hash]) => (all.length > 0
      ? table(['Process', 'Mode', 'Release', 'Started', 'Config', 'Last reload'], all.map(gateway => gatewayRow(gateway, hash)))
      : empty('No gateway is running on this config', 'A host starts one when it connects. Approvals, pins and the log can be used without one.')));
  });
  return [panel('Upstreams', null, upstreams), panel('Gateways', null, gateways)];
}

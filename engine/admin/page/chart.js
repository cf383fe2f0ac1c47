// Decisions over time, as stacked bars.

import { get, poll } from './api.js';
import { day, fill, h, minute, number, options, panel, redraw, svg } from './dom.js';

const ranges = {
  '5m': ['Last 5 minutes', '5s'], '1h': ['Last hour', '1m'], '24h': ['Last 24 hours', '30m'], '168h': ['Last 7 days', '3h'], '720h': ['Last 30 days', '12h'],
};
const series = [
  { key: 'allow', label: 'allowed', tone: 'good', filter: 'decision=allow' },
  { key: 'require_approval', label: 'asked', tone: 'warn', filter: 'decision=require_approval' },
  { key: 'deny', label: 'denied', tone: 'bad', filter: 'decision=deny' },
  { key: 'flagged', label: 'flagged', tone: 'flag', filter: 'flagged=true' },
];
// A flagged result belongs to a call that is counted already, so it is marked and not stacked.
const stacked = series.slice(0, 3);
const plot = { left: 36, right: 460, top: 10, bottom: 118 };
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

let range = '1h';

function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 10].map(factor => factor * unit).find(top => top >= n);
}

function bars(buckets) {
  const top = ceiling(Math.max(...buckets.map(bucket => sum(stacked, ({ key }) => bucket[key]))));
  const width = (plot.right - plot.left) / buckets.length;
  const height = n => (n / top) * (plot.bottom - plot.top);
  const label = date => (parseInt(range, 10) > 24 ? day(date) : minute(date));

  const grid = [0, top / 2, top].map(n => [
    svg('line', { x1: plot.left, x2: plot.right, y1: plot.bottom - height(n), y2: plot.bottom - height(n) }),
    svg('text', { x: plot.left - 6, y: plot.bottom - height(n) + 3.5, 'text-anchor': 'end' }, n.toLocaleString('en', { notation: 'compact' })),
  ]);
  const ticks = [0.1, 0.3, 0.5, 0.7, 0.9].map(part => Math.floor(part * buckets.length)).map(i =>
    svg('text', { x: plot.left + (i + 0.5) * width, y: plot.bottom + 16, 'text-anchor': 'middle' }, label(new Date(buckets[i].start))));
  const columns = buckets.map((bucket, i) => {
    const [x, start] = [plot.left + i * width, new Date(bucket.start)];
    let y = plot.bottom;
    return svg('g', null,
      svg('title', null, `${day(start)} ${minute(start)}: `, series.map(({ key, label }) => `${number(bucket[key])} ${label}`).join(', ')),
      svg('rect', { class: 'slot', x, width, y: plot.top, height: plot.bottom - plot.top }),
      stacked.filter(({ key }) => bucket[key]).map(({ key, tone }) => {
        const size = Math.max(height(bucket[key]), 1.5); // one denial among thousands must still show
        return svg('rect', { class: tone, x: x + width * 0.14, width: width * 0.72, y: y -= size, height: size });
      }),
      bucket.flagged > 0 && svg('circle', { class: 'flag', cx: x + width / 2, cy: Math.max(y - 5, 3), r: 2.3 }));
  });
  return svg('svg', { viewBox: '0 0 464 140', role: 'img', 'aria-label': `Decisions over time: ${ranges[range][0]}` }, grid, ticks, columns);
}

// merge adds up the latest counts of each replica's log, on the buckets of the one that just answered.
function merge(logs, buckets) {
  return buckets.map(({ start }) => Object.fromEntries([['start', start],
    ...series.map(({ key }) => [key, sum([...logs.values()], log => log.get(start)?.[key] ?? 0)])]));
}

export function chartPanel({ signal }) {
  const chart = h('div.chart');
  const totals = series.map(() => h('strong', null, '–'));
  let logs = new Map();
  const refresh = poll(signal, 4000, async () => {
    const into = logs;
    const { log, buckets } = await get('admin/counts', { since: range, step: ranges[range][1] }, signal);
    if (into !== logs) return; // the range has changed meanwhile
    logs.set(log, new Map(buckets.map(bucket => [bucket.start, bucket])));
    const merged = merge(logs, buckets);
    series.forEach(({ key }, i) => fill(totals[i], number(sum(merged, bucket => bucket[key]))));
    redraw(chart, merged, bars);
  });
  function change(event) {
    [range, logs] = [event.target.value, new Map()];
    refresh();
  }
  return panel('Decisions', h('select', { 'aria-label': 'Time range', change }, options(Object.entries(ranges).map(([value, [label]]) => [value, label]), range)),
    h('div.totals', null, series.map(({ label, tone, filter }, i) => h('a', { href: `#activity?${filter}`, id: `total-${label}` }, totals[i], h(`span.dot.${tone}`, null, label)))),
    chart);
}

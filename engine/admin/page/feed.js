// The audit feed as far as it has been read. Behind a load balancer each answer may come from
// another replica's log, so the feed keeps its place in each and shows them merged.

import { get } from './api.js';

// An entry may reach its file a little after its timestamp.
const overlap = 3000;
const maxEntries = 5000;

export class Feed {
  entries = new Map();
  // For each log: readAt, up to when it has been read; next, the cursor of what is older ('' if nothing is); misses.
  logs = new Map();

  constructor(filter, limit, signal) {
    Object.assign(this, { filter, limit, signal });
  }

  async #fetch(parameters) {
    const page = await get('admin/audit', { ...this.filter, limit: this.limit, ...parameters }, this.signal);
    for (const entry of page.entries) this.entries.set(`${entry.chain} ${entry.seq}`, entry);
    return page;
  }

  // #top reads the newest entries of whichever log answers: those since a time, or a whole page.
  async #top(since) {
    const page = await this.#fetch({ since });
    const log = this.#log(page.log);
    if (!since || log.readAt) log.readAt = Date.parse(page.now);
    if (page.next || !since) log.next = page.next ?? '';
    log.misses = 0;
  }

  #log(id) {
    if (!this.logs.has(id)) this.logs.set(id, { readAt: 0, next: '', misses: 0 });
    return this.logs.get(id);
  }

  // #catchUp asks until each log that has come to light has given its first page.
  async #catchUp() {
    for (let tries = 4 * this.logs.size; tries > 0 && [...this.logs.values()].some(log => !log.readAt); tries--) await this.#top();
  }

  // newer reads only what is new, since a filter that matches little would otherwise search the whole log each time.
  async newer() {
    for (const [id, log] of this.logs) if (++log.misses > 40) this.logs.delete(id); // its replica has gone
    const read = [...this.logs.values()].map(log => log.readAt).filter(Boolean);
    await this.#top(read.length > 0 && new Date(Math.min(...read) - overlap).toISOString());
    await this.#catchUp();
    this.#trim(this.limit * 2 * this.logs.size);
  }

  async older() {
    const cursor = this.cursor;
    for (let tries = 4 * this.logs.size; tries > 0 && this.cursor === cursor; tries--) {
      const page = await this.#fetch({ cursor });
      const log = this.#log(page.log);
      if ((page.next ?? '') < log.next) log.next = page.next ?? '';
    }
    await this.#catchUp();
  }

  // cursor is the oldest place down to which every log has been read. Cursors sort by time.
  get cursor() {
    return [...this.logs.values()].map(log => log.next).sort().at(-1) ?? '';
  }

  get full() {
    return this.entries.size >= maxEntries;
  }

  #sorted() {
    return [...this.entries.values()].sort((a, b) => (a.timestamp === b.timestamp ? b.seq - a.seq : a.timestamp < b.timestamp ? 1 : -1));
  }

  #trim(keep) {
    const sorted = this.#sorted();
    if (sorted.length <= keep) return;
    for (const entry of sorted.slice(keep)) this.entries.delete(`${entry.chain} ${entry.seq}`);
    const { timestamp, chain, seq } = sorted[keep - 1];
    const cursor = `${timestamp}_${chain}_${seq}`;
    for (const log of this.logs.values()) if (log.next < cursor) log.next = cursor;
  }

  // groups returns each call's entries, and each event alone, with the latest to begin first.
  groups() {
    const horizon = this.cursor.split('_')[0];
    const groups = new Map();
    for (const entry of this.#sorted().reverse()) {
      if (entry.timestamp < horizon) continue;
      const key = ['check', 'outcome'].includes(entry.type) ? entry.call_id : `${entry.chain} ${entry.seq}`;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(entry);
    }
    return [...groups].reverse();
  }
}

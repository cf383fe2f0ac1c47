// A form that tries a call against the rules, and runs nothing.

import { post, sentence } from './api.js';
import { code, decisionBadge, empty, facts, field, fill, h, muted, number, options, panel, redraw, some, subjectText } from './dom.js';

const verdicts = { ALLOW: 'This call would be allowed.', DENY: 'This call would be denied.', REQUIRE_APPROVAL: 'This call would wait for a person.' };

// What was typed outlasts a visit to another view, where the next thing to try is often found.
const typed = { kind: 'tool', name: '', args: '', principal: '' };

const at = source => source && [' at ', code(source)];

const checkLine = check => h('div.check', null, decisionBadge(check.decision), h('div', null,
  subjectText(check), check.real_path && check.real_path !== check.path && [muted(' leads to '), code(check.real_path)],
  h('p', null, check.reason),
  h('p.muted', null, code(check.matched_rule), at(check.source))));

const report = ({ decision, checks, screened, mapping, rate_limits: limits, notes }) => h('div.inset.stack', null,
  h('strong', { id: 'verdict' }, verdicts[decision]),
  some(checks, checkLine),
  facts([
    ['Screened', screened && some(screened, subject => h('div', null, subjectText(subject)))],
    ['Mapping', mapping && code(mapping)],
    ['Rate limit', limits?.map(limit => h('p', null, `${number(limit.max_requests)} in ${limit.window}`, at(limit.source)))],
    ['Note', notes?.map(note => h('p', null, note))],
  ]));

export function explainView({ watch }) {
  const result = h('div', { 'aria-live': 'polite' }, empty('Try a call', 'See which rule decides each path, URL and command. Nothing is run or recorded.'));
  const [tools, principals] = [h('datalist', { id: 'tools' }), h('datalist', { id: 'principals' })];
  const control = (tag, name, attributes, ...children) => Object.assign(
    h(tag, { name, autocomplete: 'off', spellcheck: 'false', input: event => { typed[name] = event.target.value; }, ...attributes }, children), { value: typed[name] });

  async function submit(event) {
    event.preventDefault();
    const args = typed.args.trim() || '{}';
    try {
      JSON.parse(args);
    } catch (error) {
      return fill(result, h('p.inset.message', null, `The arguments are not JSON: ${error.message}`));
    }
    // The arguments go as they were typed, so that a repeated key or a large number is judged as it would be in a call.
    const body = `{"args":${args},${JSON.stringify({ kind: typed.kind, name: typed.name.trim(), principal: typed.principal.trim() }).slice(1)}`;
    fill(result, await post('admin/explain', body).then(report, error => h('p.inset.message', null, sentence(error))));
  }

  const keydown = event => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
  watch(({ config }) => {
    redraw(tools, config.upstreams, names => names.map(name => h('option', { value: `${name}:` })));
    redraw(principals, config.principals, names => names.map(value => h('option', { value })));
  });
  return h('div.columns.even', null,
    panel('Call', null, h('form.inset.stack', { submit },
      field('Name', control('input.mono', 'name', { required: true, list: 'tools', placeholder: 'fs:read_text_file' })),
      field('Arguments, as JSON', control('textarea.mono', 'args', { rows: 8, keydown, placeholder: '{"path": "~/work/notes.txt"}' })),
      h('div.pair', null,
        field('Kind', control('select', 'kind', null, options(['tool', 'prompt', 'resource'].map(kind => [kind, kind])))),
        field('Principal', control('input', 'principal', { list: 'principals', placeholder: 'local' }))),
      h('div.actions', null, h('button.primary', null, 'Explain'), muted('or Ctrl+Enter')), tools, principals)),
    panel('Decision', null, result));
}

// The journal: each run with its code, its output and a timeline of its calls.

import { address, read } from "../daemon.js";
import { h, visible } from "../dom.js";
import { bytes, count, duration, now, number, project } from "../format.js";
import { ago, facts, listing, loaded, prose, status, table } from "../widgets.js";

export const NO_RUNS = "Nothing has run yet. Try `runpyd exec -c 'print(1 + 1)'`.";
export const RUN_COLUMNS = [
  ["Status", "6rem"],
  ["Code", "minmax(10rem, 1fr)", "mono"],
  ["Session", "9rem", "muted"],
  ["Client", "7rem", "muted"],
  ["Calls", "3rem", "right"],
  ["Took", "4.5rem", "right"],
  ["Started", "5.5rem", "right muted"],
];
const CALL_COLUMNS = [
  ["Call", "minmax(8rem, 16rem)", "mono"],
  ["Decision", "6.5rem"],
  ["Outcome", "6rem"],
  ["Timeline", "minmax(6rem, 1fr)"],
  ["Took", "4.5rem", "right"],
  ["Sent", "4rem", "right muted"],
  ["Returned", "4rem", "right muted"],
];

export function runs() {
  return listing({ name: "runs", title: "Runs", noun: "recent run", nothing: NO_RUNS, columns: RUN_COLUMNS, row: runRow });
}

export function runRow(run) {
  const freshness = { version: run.status, seconds: run.status === "running" ? 1 : Infinity };
  return {
    key: `run ${run.id}`,
    keep: true,
    cells: [
      status(run.status),
      visible(run.code),
      visible(run.session),
      visible(run.client || "–"),
      number(run.calls),
      duration(run.duration_ms),
      ago(run.started_at),
    ],
    body: () => loaded(read(address("run", { id: run.id }), freshness), drawRun),
  };
}

function drawRun(run) {
  const pane = (title, text, nothing) =>
    h("div", null, h("h4", null, title), text ? h("pre", { tabindex: 0 }, visible(text)) : h("p.note", null, nothing));
  const running = run.status === "running";
  const omitted = run.call_count - run.calls.length;
  return [
    facts([
      ["Run", String(run.id)],
      ["Project", visible(project(run.project))],
      ["Started", new Date(run.started_at * 1000).toLocaleString()],
      ["Shown to the model", !running && bytes(run.shown_bytes)],
    ]),
    h(
      "div.pair",
      null,
      pane("Code", run.code, "None."),
      pane("Output", run.output, running ? "Recorded when the run ends." : "None."),
    ),
    run.calls.length > 0 && timeline(run),
    omitted > 0 && h("p.note", null, prose(`And ${count(omitted, "more call")}: see \`runpyd history --jsonl\`.`)),
  ];
}

function timeline(run) {
  const running = run.status === "running";
  const start = (call) => Math.max(call.started_at - run.started_at, 0) * 1000;
  const length = (call) => call.duration_ms ?? (running ? (now() - call.started_at) * 1000 : 0);
  const whole = Math.max(run.duration_ms ?? 1, ...run.calls.map((call) => start(call) + length(call)));
  function row(call) {
    const sent = !["denied", "unanswered"].includes(call.decision);
    const outcome = running && call.duration_ms == null ? "running" : call.outcome;
    const place = { left: start(call) / whole, width: length(call) / whole };
    return {
      key: `call ${call.number}`,
      cells: [
        visible(`${call.server}.${call.tool}`),
        call.decision === "allowed" ? h("span.muted", null, "allowed") : status(call.decision ?? "–"),
        sent ? status(outcome) : h("span.muted", null, "not sent"),
        h("span.track", { title: `after ${duration(start(call))}` }, h("i", { class: outcome, vars: place })),
        duration(call.duration_ms),
        bytes(sent ? call.argument_bytes : null),
        bytes(sent ? call.result_bytes : null),
      ],
    };
  }
  return table(CALL_COLUMNS, run.calls.map(row));
}

// A project's servers, with their tools and their last error.

import { address, link, read } from "../daemon.js";
import { h, visible } from "../dom.js";
import { bytes, number, path, project } from "../format.js";
import { empty, facts, loaded, problem, prose, section, status, table } from "../widgets.js";

const COLUMNS = [
  ["Server", "minmax(7rem, 12rem)", "strong"],
  ["State", "6.5rem"],
  ["Transport", "4.5rem", "muted"],
  ["Tools", "3rem", "right"],
  ["Schemas", "4.5rem", "right"],
  ["Last error", "minmax(8rem, 1fr)", "muted apart"],
];
const TOOL_COLUMNS = [
  ["Tool", "minmax(8rem, 15rem)", "mono wrap"],
  ["Effect", "5rem", "muted"],
  ["Policy", "4rem"],
  ["Description", "minmax(10rem, 1fr)", "wrap"],
  ["Schema", "4.5rem", "right muted"],
];
let chosen;

export function servers() {
  const answer = read(address("servers", { project: chosen }), { seconds: 2, place: "servers" });
  return section(
    "Servers",
    answer.data && projectMenu(answer.data),
    loaded(answer, (data) => [
      data.problems.map(problem),
      data.servers.length
        ? table(COLUMNS, data.servers.map((server) => serverRow(server, data.project)))
        : empty("No servers are configured. Add one to your editor’s MCP config, or to `~/MCPs/servers.json`."),
    ]),
  );
}

function projectMenu(data) {
  function change({ target }) {
    chosen = target.value;
    link.onChange();
  }
  const option = (value) => h("option", { key: value, value, selected: value === data.project && "" }, project(value));
  return h("label.note", null, "As seen from", h("select", { on: { change } }, data.projects.map(option)));
}

function serverRow(server, folder) {
  const tools = () => read(address("tools", { server: server.name, project: folder }), { seconds: 3 });
  return {
    key: `server ${server.name}`,
    cells: [
      visible(server.name),
      status(server.state),
      visible(server.transport),
      server.tools == null ? "–" : number(server.tools),
      bytes(server.bytes),
      visible(server.problem),
    ],
    body: () => [
      facts([["Declared in", visible(path(server.source))], ["Scope", server.scope]]),
      server.problem && problem(server.problem),
      server.tools > 0 && loaded(tools(), (found) => table(TOOL_COLUMNS, found.map(toolRow))),
      server.tools == null &&
        !server.problem &&
        h("p.note", null, prose("Its tools are not indexed yet. The first call does that, or `runpyd servers refresh`.")),
    ],
  };
}

function toolRow({ name, writes, policy, description, bytes: size }) {
  return {
    key: `tool ${name}`,
    cells: [
      visible(name),
      writes ? "may write" : "reads",
      h("span", { title: policy.rule }, policy.action === "allow" ? h("span.muted", null, "allow") : status(policy.action)),
      visible(description.trim()),
      bytes(size),
    ],
  };
}

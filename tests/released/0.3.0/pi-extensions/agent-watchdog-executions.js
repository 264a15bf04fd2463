// Installed by `agent-watchdog integrate pi`, which replaces or removes any file that begins with this line.
//
// It gives Pi the tool for executions. Each call runs agent-watchdog, which checks and records it.

import { execFile } from "node:child_process";

const PROGRAM = "/usr/local/bin/agent-watchdog";
const TOOL = JSON.parse("{\n  \"name\": \"watchdog_execution\",\n  \"description\": \"Report the stages of a long multi-stage task or a fix-and-check loop, so the user can follow it. It only records. Do not use it for a short or one-step task. Loop: `loop`, then `evidence` and `verify` each round. Graph: `declare`, then `start`, `finish-node` and `edge`, then `finish`.\",\n  \"parameters\": {\n    \"type\": \"object\",\n    \"required\": [\"action\"],\n    \"properties\": {\n      \"action\": {\"type\": \"string\", \"enum\": [\"loop\", \"declare\", \"update\", \"start\", \"finish-node\", \"edge\", \"evidence\", \"verify\", \"finish\", \"list\", \"show\"]},\n      \"execution\": {\"type\": \"string\", \"description\": \"Its id\"},\n      \"graph\": {\"type\": \"object\", \"description\": \"{id, objective?, policy?, nodes: [{id, kind?: verifier|wait|terminal}], edges: [{id, from, to, kind?: success|failure|loop-back}]}\"},\n      \"objective\": {\"type\": \"string\"},\n      \"policy\": {\"type\": \"object\", \"description\": \"{verifier?, maxTokens?, maxIterations?, maxCostUsd?}\"},\n      \"node\": {\"type\": \"string\"},\n      \"edge\": {\"type\": \"string\"},\n      \"activation\": {\"type\": \"string\", \"description\": \"From start; needed if the node has several open\"},\n      \"agent\": {\"type\": \"string\", \"description\": \"The subagent that does it\"},\n      \"iteration\": {\"type\": \"integer\"},\n      \"result\": {\"type\": \"string\", \"enum\": [\"pass\", \"fail\", \"stop\", \"complete\", \"block\"]},\n      \"summary\": {\"type\": \"string\"}\n    }\n  }\n}\n");

/** @type {(session: string, args: unknown) => Promise<string>} */
const record = (session, args) =>
  new Promise((resolve, reject) => {
    const child = execFile(PROGRAM, ["execution-tool", "--", session], { timeout: 60_000 }, (error, out, said) =>
      error ? reject(new Error(said.trim() || error.message)) : resolve(out.trim()),
    );
    child.stdin?.on("error", () => {}).end(JSON.stringify(args));
  });

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default (pi) =>
  // Two extensions that register one name while they load would keep Pi from starting.
  pi.on("session_start", () => {
    pi.registerTool({
      ...TOOL,
      label: "Execution",
      async execute(_id, args, _signal, _update, ctx) {
        return {
          content: [{ type: "text", text: await record(ctx.sessionManager.getSessionId(), args) }],
          details: {},
        };
      },
    });
  });
// Checksum: 0f128d5e3b90ecc7

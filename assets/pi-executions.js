// Installed by `agent-watchdog integrate pi`, which replaces or removes any file that begins with this line.
//
// It gives Pi the tool for executions. Each call runs agent-watchdog, which checks and records it.

import { execFile } from "node:child_process";

const PROGRAM = "@PROGRAM@";
const TOOL = JSON.parse("@TOOL@");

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

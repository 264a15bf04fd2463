import assert from "node:assert/strict";
import { test } from "node:test";
import { Lexer } from "marked";
import { Refused, isPassing, outcomeOf } from "../src/failures";
import { marked, spanMillis, visible, withoutIds } from "../src/format";
import { dropsCells } from "../src/parts/tables";
import { answerTo } from "../src/session/replies";
import { joined } from "../src/session/timeline";
import { outermost, subgraphOf, troubles } from "../src/views/runs";

test("a refusal proves that nothing was done only if no earlier post may have arrived", () => {
  const revoked = { kind: "forbidden", reason: "no token" };
  assert.equal(outcomeOf(revoked, false).error.kind, "forbidden");
  assert.equal(outcomeOf(revoked, true).error.kind, "outcomeUnknown");
  const outcome = { done: { message: "sent" } };
  assert.equal(outcomeOf({ kind: "refused", reason: "spent", outcome }, true), outcome);
});

test("a fetch is repeated after an outage, and not after a refusal", () => {
  const errors = [new Error(), new Refused({ kind: "unavailable" }), new Refused({ kind: "notFound" })];
  assert.deepEqual(errors.map(isPassing), [true, true, false]);
});

test("choices go by label, and as words if any reply is in words", () => {
  const question = { options: [{ label: "2" }, { label: "Red, dark" }] };
  const both = { chosen: [0, 1], words: "" };
  assert.deepEqual(answerTo([question], [both]), { choices: ["2\nRed, dark"] });
  assert.deepEqual(answerTo([question, question], [both, { chosen: [], words: "Mauve" }]), {
    words: ["2, Red, dark", "Mauve"],
  });
});

test("a fresh page keeps the earlier entries only if it overlaps them", () => {
  const page = (...offsets) => ({ before: offsets[0], entries: offsets.map((offset) => ({ offset, text: "a" })) });
  assert.deepEqual(joined(page(1, 2), page(2, 3), true, false), page(1, 2, 3));
  assert.deepEqual(joined(page(1, 2), page(8, 9), true, false), page(8, 9));
});

test("a running loop shows, whatever a finished graph has named", () => {
  const node = { id: "a", subgraphId: "loop" };
  const graph = { run: 1, id: "graph", nodes: [node], startedAt: "1", endedAt: "3" };
  const loop = { run: 2, id: "loop", nodes: [], startedAt: "4", endedAt: null };
  assert.deepEqual(outermost([graph, loop]), [loop, graph]);
  assert.equal(subgraphOf(graph, node, [graph, loop]), undefined);
  assert.equal(outermost([graph, { ...loop, startedAt: "2" }]).length, 2);
  assert.equal(outermost([{ ...graph, endedAt: null }, loop]).length, 1);
});

test("a line is marked for a held message, a failed worker and a runaway loop", () => {
  const session = { sessionId: "s", attention: ["confirm"], subagents: [{ state: "error", subagents: [] }] };
  const loop = { sessionId: "s", endedAt: null, warnings: [{ kind: "runaway" }] };
  assert.deepEqual(troubles(session, undefined, [loop]), [
    "a message waits for your yes",
    "1 subagent failed",
    "runaway",
  ]);
});

test("text stays text", () => {
  assert.deepEqual(marked("A.b axb (", "a.B ("), ["", "A.b", " axb ", "(", ""]);
  assert.equal(visible("a\u202eb"), "a\\u{202e}b");
  const sessions = [{ provider: "pi", shortId: "12ab" }];
  assert.equal(withoutIds("shop (pi 12ab): it is idle", sessions), "it is idle");
  assert.equal(withoutIds("sent to shop (pi 12ab): hi", sessions), "sent to shop: hi");
  assert.equal(spanMillis("1h 30m"), 5_400_000);
});

test("a table that would lose the end of a command is noticed", () => {
  const loses = (cell) => dropsCells(Lexer.lex(`| Step | Command |\n| - | - |\n| Tidy | ${cell} |`)[0]);
  assert.deepEqual(["`find . | xargs rm`", "`find . \\| wc`", "ls"].map(loses), [true, false, false]);
});

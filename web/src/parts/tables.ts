import type { Tokens } from "marked";

/** Whether a row has more cells than the heading, as when it quotes a shell's pipe. Markdown drops those cells. */
export function dropsCells({ raw, header }: Tokens.Table): boolean {
  const cellsIn = (row: string) =>
    row
      .replaceAll("\\|", "")
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|").length;
  return raw.split("\n").some((row) => cellsIn(row) > header.length);
}

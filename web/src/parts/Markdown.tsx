// An agent's Markdown as elements. No HTML is ever parsed, nothing is fetched, and only web links are links.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, type JSX, h } from "preact";
import { useMemo } from "preact/hooks";
import { dropsCells } from "./tables";

/** The lexer can take quadratic time, or overflow its stack, on text that is made for it. */
const LONGEST = 30_000;

/** It also pads each row of a table to the heading's width. */
function mostCells(text: string): number {
  const lines = text.split("\n");
  return lines.length * Math.max(...lines.map((line) => line.split("|").length));
}

export function Markdown({ text }: { text: string }): JSX.Element {
  const drawn = useMemo(() => {
    try {
      return text.length <= LONGEST && mostCells(text) <= LONGEST && all(Lexer.lex(text, { gfm: true }));
    } catch {
      return false;
    }
  }, [text]);
  return <div class="markdown">{drawn || <p class="plain">{text}</p>}</div>;
}

/** With the lines that a change adds and removes told apart. */
export function Code({ text, isDiff }: { text: string; isDiff: boolean }): JSX.Element {
  const line = (words: string) => (
    <span class={words.startsWith("+") ? "added" : words.startsWith("-") ? "removed" : ""}>{words || " "}</span>
  );
  return (
    <pre tabIndex={0} class={isDiff ? "diff" : ""}>
      {isDiff ? text.split("\n").map(line) : text}
    </pre>
  );
}

const all = (tokens: Token[]): ComponentChildren[] => (tokens as MarkedToken[]).map(one);

function one(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    // Not a heading of the page, whose outline is not the agent's to write.
    case "heading":
      return <p class={token.depth < 3 ? "heading large" : "heading"}>{all(token.tokens)}</p>;
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, null, all(token.tokens));
    case "code":
      return <Code text={token.text} isDiff={token.lang === "diff"} />;
    case "codespan":
      return <code>{token.text}</code>;
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.start || undefined }, all(token.items));
    case "list_item":
      return <li>{all(token.tokens)}</li>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return dropsCells(token) ? <pre>{token.raw}</pre> : <Table table={token} />;
    case "link":
      return link(token.href, all(token.tokens));
    case "image":
      return link(token.href, `[image: ${token.text}]`);
    case "text":
      return token.tokens ? all(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "br":
    case "hr":
      return h(token.type, null);
    case "space":
      return null;
    case "def":
      return <p class="plain">{token.raw}</p>;
    case "html":
      return token.block ? <p class="plain">{token.raw}</p> : token.raw;
  }
}

/** Only a web address is a link. Any other, such as a path, is shown as text. */
export function link(href: string, words: ComponentChildren): ComponentChildren {
  return /^https?:\/\//i.test(href) ? (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {words}
    </a>
  ) : (
    <>
      {words} <code>{href}</code>
    </>
  );
}

function Table({ table }: { table: Tokens.Table }): JSX.Element {
  const row = (cells: Tokens.TableCell[]) => (
    <tr>{cells.map((cell) => h(cell.header ? "th" : "td", null, all(cell.tokens)))}</tr>
  );
  return (
    <div class="wide" tabIndex={0}>
      <table>
        <thead>{row(table.header)}</thead>
        <tbody>{table.rows.map(row)}</tbody>
      </table>
    </div>
  );
}

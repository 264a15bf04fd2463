// Joins the pages of a conversation.
import type { Timeline } from "../types";

/** While the end is followed, older entries than this many are let go. */
const KEPT = 600;

/** A fresh page that overlaps what is shown, as after a sleep, keeps the earlier entries and the reader's place. */
export function joined(shown: Timeline | undefined, page: Timeline, fresh: boolean, atEnd: boolean): Timeline {
  const [first] = page.entries;
  const overlap = shown?.entries.findIndex((own) => own.offset === first?.offset && own.text === first.text) ?? -1;
  if (!shown || (fresh && overlap < 0)) return page;
  const entries = [...(fresh ? shown.entries.slice(0, overlap) : shown.entries), ...page.entries];
  const from = atEnd ? entries.at(-KEPT)?.offset : undefined;
  return from ? { before: from, entries: entries.filter((own) => own.offset >= from) } : { ...shown, entries };
}

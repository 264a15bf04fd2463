// A person's replies to an agent's questions.
import type { Action, Question } from "../types";

/** The options that are chosen, by index, or else the person's own words. */
export interface Reply {
  chosen: number[];
  words: string;
}

export const isGiven = ({ chosen, words }: Reply): boolean => chosen.length > 0 || words.trim() !== "";

/** Options go by label, since a label may itself be a number. If any reply is in words, all must be. */
export function answerTo(questions: Question[], replies: Reply[]): Partial<Action> {
  const labels = replies.map(({ chosen }, nth) => chosen.map((at) => questions[nth]?.options[at]?.label));
  if (replies.every(({ words }) => !words)) return { choices: labels.map((own) => own.join("\n")) };
  return { words: replies.map(({ words }, nth) => words || (labels[nth] ?? []).join(", ")) };
}

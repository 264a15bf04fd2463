// What a session waits on. The card is the confirm step: it answers only the request that it shows.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { reasonOf, sessionPath, useGet } from "../api";
import { called, lead, sentence } from "../format";
import { canAct, isMessaging } from "../live";
import { commit, prepare, tell } from "../parts/Confirm";
import { Code } from "../parts/Markdown";
import { Doing } from "../parts/figures";
import { sessionPage } from "../router";
import type { Action, OpenRequest, Question, Session } from "../types";
import { MessagingOff } from "./Compose";

/** A tap that was meant for whatever stood here before must not answer. */
const SETTLE_MILLIS = 600;

export function Request({ session }: { session: Session }): JSX.Element {
  const { sessionId } = session;
  const { value, error } = useGet<OpenRequest>(`${sessionPath(sessionId)}/request`, session.lifecycleSince);
  return (
    <section class="card urgent request" aria-label="What it waits for">
      {value ? (
        <Answerable key={value.requestId} session={session} request={value} />
      ) : (
        <>
          <h2>{session.now ? <Doing now={session.now} /> : sentence(session.lifecycleDetail ?? "it needs you")}</h2>
          {error && <p class="dim">{error}</p>}
          {error && session.terminal && (
            <div class="buttons">
              <a class="button primary" href={sessionPage(sessionId, "terminal")}>
                Open its terminal
              </a>
            </div>
          )}
        </>
      )}
    </section>
  );
}

function Answerable({ session, request }: { session: Session; request: OpenRequest }): JSX.Element {
  const { questions, requestId } = request;
  const [chosen, setChosen] = useState<number[][]>(questions.map(() => []));
  const [why, setWhy] = useState("");
  const [isBusy, setBusy] = useState(true);
  const [error, setError] = useState("");
  useEffect(() => void setTimeout(() => setBusy(false), SETTLE_MILLIS), []);
  const answer = (fields: Partial<Action>) => {
    setBusy(true);
    prepare({ ...fields, kind: "answer", sessionId: session.sessionId, requestId })
      .then(({ ticket }) => commit(ticket))
      .then(
        (done) => tell(done.message),
        (failure) => {
          setError(reasonOf(failure));
          setBusy(false);
        },
      );
  };
  // By label, since a label may itself be a number.
  const choices = () => chosen.map((own, nth) => own.map((at) => questions[nth]?.options[at]?.label).join("\n"));
  const mayAnswer = canAct.value && isMessaging.value;
  return (
    <>
      <h2>
        {called(session)} {lead(request.now)}
      </h2>
      <div class="asked">
        {questions.length === 0 && <Code text={request.whole} isDiff />}
        {questions.map((question, nth) => (
          <Choices
            question={question}
            name={`q${nth}`}
            chosen={chosen[nth] ?? []}
            choose={(own) => setChosen(chosen.with(nth, own))}
          />
        ))}
      </div>
      {error && (
        <p class="error" role="alert">
          {sentence(error)}
        </p>
      )}
      {canAct.value && !isMessaging.value && <MessagingOff />}
      {mayAnswer && (
        <div class="buttons">
          {session.provider === "claude" && (
            <input
              aria-label="Why you deny it (optional)"
              placeholder="If you deny, why? (optional)"
              onInput={(event) => setWhy(event.currentTarget.value)}
            />
          )}
          <button disabled={isBusy} onClick={() => answer({ answer: "deny", text: why })}>
            Deny
          </button>
          {questions.length === 0 ? (
            <button class="primary" disabled={isBusy} onClick={() => answer({ answer: "allow" })}>
              Allow once
            </button>
          ) : (
            <button
              class="primary"
              disabled={isBusy || chosen.some((own) => own.length === 0)}
              onClick={() => answer({ choices: choices() })}
            >
              Answer
            </button>
          )}
        </div>
      )}
    </>
  );
}

function Choices({
  question,
  name,
  chosen,
  choose,
}: {
  question: Question;
  name: string;
  chosen: number[];
  choose: (chosen: number[]) => void;
}): JSX.Element {
  const toggle = (at: number) =>
    choose(!question.multiSelect ? [at] : chosen.includes(at) ? chosen.filter((own) => own !== at) : [...chosen, at]);
  return (
    <fieldset>
      <legend>{visible(question.question)}</legend>
      {question.options.map(({ label, description }, at) => (
        <label class="choice option">
          <input
            type={question.multiSelect ? "checkbox" : "radio"}
            name={name}
            checked={chosen.includes(at)}
            onChange={() => toggle(at)}
          />
          <span>
            <b>{visible(label)}</b> <span class="dim">{visible(description)}</span>
          </span>
        </label>
      ))}
    </fieldset>
  );
}

/** Spells out what would hide or reorder text. */
const visible = (text: string): string =>
  text.replace(
    /[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    (own) => `\\u{${own.charCodeAt(0).toString(16)}}`,
  );

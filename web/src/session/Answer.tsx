// One permission prompt, plan or set of questions, with the means to answer it.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { draft, setDraft } from "../drafts";
import { reasonOf } from "../failures";
import { called, isCommand, lead, visible } from "../format";
import { canAct, canControl, isMessaging } from "../live";
import { carryOut, isSending, report } from "../outcomes";
import { prepare } from "../parts/Confirm";
import { Code, Markdown } from "../parts/Markdown";
import { Whole } from "../parts/Whole";
import { AS_TYPED } from "../parts/fields";
import { useSettled } from "../taps";
import type { Action, Choice, OpenRequest, Session } from "../types";
import { type Reply, answerTo, isGiven } from "./replies";
import { MessagingOff } from "./Compose";

export function Answer({ session, request }: { session: Session; request: OpenRequest }): JSX.Element {
  const { questions, plan, requestId } = request;
  const [chosen, setChosen] = useState<number[][]>(questions.map(() => []));
  const [mode, setMode] = useState(0);
  // Typed words are drafts, so that they outlast a look at another tab.
  const keyOf = (field: number | "why") => `${session.sessionId}-${requestId}-${field}`;
  const why = draft(keyOf("why"));
  const replies = chosen.map((own, nth) => ({ chosen: own, words: draft(keyOf(nth)) }));
  const setReply = (nth: number, reply: Reply) => {
    setChosen(chosen.with(nth, reply.chosen));
    setDraft(keyOf(nth), reply.words);
  };
  const [isBusy, setBusy] = useState(false);
  const mayAnswer = canControl(session) && isMessaging.value;
  const isLocked = !useSettled(mayAnswer) || isBusy || isSending(keyOf("why"));

  const answer = async (verb: string, fields: Partial<Action>) => {
    const keys = [keyOf("why"), ...questions.map((_, nth) => keyOf(nth))];
    const drafts = Object.fromEntries(keys.map((key) => [key, draft(key)]));
    const attempt = { title: `${verb} (${called(session)})`, sessionId: session.sessionId, drafts };
    setBusy(true);
    try {
      const { ticket } = await prepare({ ...fields, kind: "answer", sessionId: session.sessionId, requestId });
      if (await carryOut(ticket, attempt)) return;
    } catch (error) {
      report(attempt, "failed", reasonOf(error));
    }
    setBusy(false);
  };
  const button = (verb: string, fields: Partial<Action>, isReady = true) => (
    <button
      class={fields.answer === "deny" ? "" : "primary"}
      disabled={isLocked || !isReady}
      onClick={() => void answer(verb, fields)}
    >
      {verb}
    </button>
  );
  const whyLabel = plan ? "What should change? (optional)" : "If you deny, why? (optional)";
  return (
    <Whole>
      <h2>
        {called(session)} {lead(request.now)}
      </h2>
      {plan ? (
        <>
          <Markdown text={plan.markdown} />
          {mayAnswer && plan.modes.length > 1 && (
            <fieldset>
              <legend>After you approve</legend>
              <Options name="mode" options={plan.modes} chosen={[mode]} isSingle choose={([at = 0]) => setMode(at)} />
            </fieldset>
          )}
        </>
      ) : (
        questions.length === 0 && <Code text={request.whole} isDiff={!isCommand(request.now)} />
      )}
      {questions.map(({ question, options, multiSelect }, nth) => (
        <fieldset disabled={!mayAnswer}>
          <legend>
            {visible(question)} {multiSelect && <span class="dim">Choose any number.</span>}
          </legend>
          <Options
            name={`q${nth}`}
            options={options}
            chosen={replies[nth]?.chosen ?? []}
            isSingle={!multiSelect}
            choose={(own) => setReply(nth, { chosen: own, words: "" })}
          />
          <input
            aria-label="Your own answer"
            placeholder="Or your own answer"
            value={replies[nth]?.words}
            onInput={({ currentTarget }) => setReply(nth, { chosen: [], words: currentTarget.value })}
            {...AS_TYPED}
          />
        </fieldset>
      ))}
      {canAct.value && !isMessaging.value && <MessagingOff />}
      {mayAnswer && (
        <div class="buttons">
          <input
            aria-label={whyLabel}
            placeholder={whyLabel}
            value={why}
            onInput={(event) => setDraft(keyOf("why"), event.currentTarget.value)}
            {...AS_TYPED}
          />
          {button(plan ? "Send it back" : "Deny", { answer: "deny", text: why })}
          {plan
            ? button("Approve", { answer: "allow", mode: plan.modes[mode]?.label })
            : questions.length === 0
              ? button("Allow once", { answer: "allow" })
              : button("Answer", answerTo(questions, replies), replies.every(isGiven))}
        </div>
      )}
    </Whole>
  );
}

interface OptionsProps {
  name: string;
  options: Choice[];
  chosen: number[];
  isSingle: boolean;
  choose: (chosen: number[]) => void;
}

function Options({ name, options, chosen, isSingle, choose }: OptionsProps): JSX.Element {
  const toggle = (at: number) => {
    if (isSingle) choose([at]);
    else choose(chosen.includes(at) ? chosen.filter((own) => own !== at) : [...chosen, at]);
  };
  return (
    <>
      {options.map(({ label, description }, at) => (
        <label class="choice option">
          <input
            type={isSingle ? "radio" : "checkbox"}
            name={name}
            checked={chosen.includes(at)}
            onChange={() => toggle(at)}
          />
          <span>
            <b>{visible(label)}</b> <span class="dim">{visible(description)}</span>
          </span>
        </label>
      ))}
    </>
  );
}

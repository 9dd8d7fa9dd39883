// The controls with which one proposal is decided. Each takes `act(action, fields)`.

import { confirmed, isRepeat, settling } from "./confirm.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { note, notice } from "./parts.js";

export const reasonBox = (label) =>
  h("input", {
    name: "reason",
    required: true,
    pattern: ".*\\S.*",
    maxlength: 2000,
    autocomplete: "off",
    placeholder: label,
    "aria-label": label,
  });

export const unusedReason = (reason) =>
  notice(
    "wait",
    "You wrote a reason for rejecting: ",
    h("q", reason),
    ". If you approve, it is kept as a note in the audit trail.",
  );

export const signature = (by) => ["The audit trail will name you as ", h("b", by), "."];

export const ON_RESUMING =
  "runs nothing until the application resumes the script, and cannot be withdrawn";

/**
 * Approve and Reject. `summary(only)` draws what a question about the proposal shows of it, and
 * `ticks` has the choice among its edits, if it edits documents.
 */
export function choices(it, by, act, summary, ticks) {
  const reason = reasonBox("Reason for rejecting");
  const advice = h("div");
  const subject = ticks ? "these edits" : `this call to ${it.tool}`;
  const effect = (only) => {
    if (it.kind === "question") return `Its script is paused. Approving ${ON_RESUMING}. `;
    if (only) return "Approving makes the ticked edits, and drops the others for good. ";
    return ticks ? "Approving makes the edits once. " : "Approving runs it once. ";
  };
  // The key that leads to the box may have been the first letter of a sentence.
  let isReachedByKey = false;

  async function approve(mustAsk) {
    if (button.matches(":disabled")) return;
    const [text, only] = [reason.value.trim(), ticks?.only];
    const question = () => ({
      question: `Approve ${subject}?`,
      details: [text && unusedReason(text), summary(only), note(effect(only))],
      yes: "Yes, approve",
      tone: "go",
    });
    if (!(mustAsk || text) || (await confirmed(question()))) act("approve", { reason: text, only });
  }

  async function reject(event) {
    event.preventDefault();
    const text = reason.value;
    const question = {
      question: `Reject ${ticks ? "all of " : ""}${subject}?`,
      details: [h("p", "Your reason: ", h("q", text)), summary()],
      yes: "Yes, reject",
      tone: "danger",
    };
    if (!isReachedByKey || (await confirmed(question))) act("reject", { reason: text });
  }

  // A click that counts none came from the keyboard.
  const onclick = (event) => isRepeat(event) || approve(event.detail === 0);
  const button = h("button.go", { name: "approve", onclick }, "Approve");
  const refuse = h(
    "button.danger",
    { onclick: (event) => isRepeat(event) && event.preventDefault() },
    "Reject",
  );
  const onpointerdown = () => {
    isReachedByKey = false;
  };
  const form = h("form", { onsubmit: reject, onpointerdown }, reason, refuse);

  function update({ obstacle }) {
    const only = ticks?.only;
    button.disabled = Boolean(obstacle) || only?.length === 0;
    fill(button, only ? `Approve ${number(only.length)} of ${number(it.edits.length)}` : "Approve");
    fill(
      advice,
      obstacle
        ? notice("wait", `This cannot be approved as things are: ${obstacle}.`)
        : note(effect(only), signature(by)),
    );
  }

  update(it);
  const toReason = () => {
    isReachedByKey = true;
    reason.focus();
  };
  const node = settling(h("fieldset", h(".choices", button, form), advice));
  return { node, update, keys: { a: () => approve(true), r: toReason } };
}

/** For a proposal whose outcome is unknown: what a person found when they checked. */
export function settlement(it, by, act) {
  const finding = reasonBox("What you checked");
  const answer = (label, applied) => {
    const onclick = async () => {
      const question = {
        question: `Record that this call to ${it.tool} ${applied ? "took" : "did not take"} effect?`,
        details: h("p", "Nothing runs, and this cannot be changed afterwards. ", signature(by)),
        yes: "Yes, record it",
        tone: "primary",
      };
      if (await confirmed(question)) act("resolve", { applied, reason: finding.value });
    };
    return h("button", { onclick }, label);
  };
  const answers = [answer("It took effect", true), answer("It did not", false)];
  const advice = note("Look in the system that the tool changes, and say what you found.");
  return { node: h("fieldset", h(".choices.close", finding, answers), advice) };
}

/** For an approval that waits its turn. */
export function withdrawal(act) {
  const onclick = (event) => isRepeat(event) || act("withdraw", {});
  const button = h("button", { onclick }, "Withdraw");
  const advice = note("Until its tool begins, the approval can be taken back.");
  return { node: settling(h("fieldset", h(".choices.close", button, advice))) };
}

// What stands between a key or a click and a decision.

import { h } from "./dom.js";

// A button that has only just appeared may be under a click that was meant for something else.
const SETTLING_MS = 400;

/** The second click of a double click lands on whatever the first one brought up. */
export const isRepeat = (event) => event.detail > 1;

/** Keeps a fieldset disabled for its first moments, without a change in its looks. */
export function settling(fieldset) {
  fieldset.disabled = true;
  fieldset.classList.add("settling");
  setTimeout(() => {
    fieldset.disabled = false;
    fieldset.classList.remove("settling");
  }, SETTLING_MS);
  return fieldset;
}

/**
 * Asks a question, and gives whether the answer was yes. The focus is on no button, so whatever is
 * typed, even with spaces and Enter, answers nothing.
 */
export function confirmed({ question, details, yes, tone }) {
  const accept = h(
    `button.${tone}`,
    { onclick: (event) => isRepeat(event) || dialog.close("yes") },
    yes,
  );
  const cancel = h("button", { onclick: (event) => isRepeat(event) || dialog.close() }, "Cancel");
  const heading = h("h2", { id: "question", tabindex: -1, autofocus: true }, question);
  const buttons = settling(h("fieldset", cancel, accept));
  const onkeydown = (event) => {
    const isChord = event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat;
    if (isChord && !buttons.disabled) dialog.close("yes");
  };
  const dialog = h(
    "dialog.confirm",
    { "aria-labelledby": "question", onkeydown },
    heading,
    details,
    h("footer", h("span.note", h("kbd", "Ctrl"), " ", h("kbd", "Enter"), " confirms"), buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  heading.focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

// What a proposal would do: its arguments, or its redline. Nothing is folded or scrolled away.

import { literal, plain } from "./code.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { note, notice, section } from "./parts.js";
import { redline } from "./redline.js";

function argument(id, { name, text, prose, left_out }) {
  const whole = h(
    "a",
    { href: `download/proposal/${id}`, download: true },
    "Download the arguments whole",
  );
  return h(
    "div",
    h("dt", h("code", name), prose && note(counted(text.split("\n").length, "line"))),
    h(
      "dd",
      prose ? plain(text) : literal(text),
      left_out > 0 && notice("bad", `${counted(left_out, "more character")} not shown. `, whole),
    ),
  );
}

/** `only` may name some of its edits. */
export function proposed(it, only) {
  if (it.redline) return redline(it, only);
  const named = h(
    "dl.proposed",
    it.arguments.map((each) => argument(it.id, each)),
  );
  return section("Arguments", it.arguments.length ? named : note("None."));
}

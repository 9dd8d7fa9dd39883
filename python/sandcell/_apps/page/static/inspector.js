// What the selected bar of a timeline was.

import { get } from "./api.js";
import { ticking } from "./clock.js";
import { output, plain, program, value } from "./code.js";
import { fill, h } from "./dom.js";
import { gallery } from "./files.js";
import { duration, number, short } from "./format.js";
import { badge, facts, folded, note, notice, section, statusBadge } from "./parts.js";
import { proposed } from "./proposal.js";
import { link } from "./route.js";
import { sources } from "./sources.js";

const LIVE_LINES = 20;
// A shorter wait for a turn is only the time that it takes to hand a call over.
const LEAST_WAIT = 1000;
const STATES = { rolled_back: "rolled back", lost: "lost" };

const columns = (left, right) => h(".columns", h("div", left), h("div", right));
const runLink = (id) => h("a", { href: link(`run/${id}`) }, short(id));

function head(title, bar, more, status = bar.status) {
  const isUnderWay = ["running", "asking"].includes(bar.status) && bar.kind !== "proposal";
  const began = bar.record.started + (bar.waited ?? 0);
  const timing = {
    Took: !isUnderWay && duration(bar.worked ?? bar.took),
    "So far": isUnderWay && ticking(began),
    "Began at": `+${duration(bar.began + (bar.waited ?? 0))}`,
  };
  return h("header", h("h2", title), statusOf(bar, status), facts({ ...timing, ...more }));
}

const statusOf = (bar, status) => (bar.kind === "proposal" ? statusBadge : badge)(status);

/** The end of what a running script has printed. It keeps itself up to date through `update`. */
function liveOutput(run) {
  const node = h(".live-output");
  const last = (text) => output(text.trimEnd().split("\n").slice(-LIVE_LINES).join("\n").slice(-4000));
  let drawn;
  const draw = ({ stdout, stderr, payloads }) => {
    if (drawn === `${stdout}\0${stderr}`) return;
    drawn = `${stdout}\0${stderr}`;
    const silence = payloads ? "Nothing so far." : "The store was told to record no output.";
    fill(
      node,
      section("Latest output", stdout ? last(stdout) : note(silence)),
      stderr && section("Latest standard error", last(stderr)),
    );
  };
  draw(run);
  return Object.assign(node, { update: async () => draw(await get(`run/${run.id}`)) });
}

/** The line of this script in which it failed: its module-level frame comes first. */
const failedLine = (traceback) => Number(traceback?.match(/, line (\d+)/)?.[1]);

async function ofRun(bar) {
  const run = await get(`run/${bar.record.id}`);
  const title = { run: "Run", check: "Type check", verify: "Verification" }[bar.kind];
  const repeats = run.error && run.traceback?.includes(run.error);
  const error =
    [run.traceback, !repeats && run.error].filter(Boolean).join("\n") || run.error_class;
  const results = [
    error &&
      (run.verdict === "paused"
        ? section("Paused", note(run.error))
        : section("Error", h(".failure", output(error)))),
    run.stdout && section("Output", output(run.stdout)),
    run.stderr && section("Standard error", output(run.stderr)),
    run.value && section("Value", value(run.value)),
    run.reply && section("Reply", h("p.prose", run.reply)),
  ].filter(Boolean);
  let silence = !results.length && "It printed nothing and gave no value.";
  if (run.duration === null) silence = "Its end has not been recorded.";
  if (run.verdict === "paused") silence = "It goes on when the application resumes it.";
  if (!run.payloads) silence = "The store was told to record no output or values.";
  return [
    head(title, bar, { Variables: STATES[run.state], Run: runLink(run.id) }),
    columns(
      [
        section("Program", program(run.code, { line: failedLine(run.traceback) })),
        run.tool_style && note(`To run it again, pass --tool-style ${run.tool_style}.`),
        run.inputs && section("Inputs", value(run.inputs)),
        folded("Policy", () => plain(run.policy)),
        run.duration !== null && sources(run.id),
      ],
      run.verdict === "running"
        ? liveOutput(run)
        : [silence && section("Output", note(silence)), results],
    ),
    gallery(run),
  ];
}

async function ofCall(bar) {
  const { run, position, tool, approval_duration, queue_duration } = bar.record;
  const call = await get(`call/${run}/${position}`);
  const more = {
    "Waited its turn": queue_duration >= LEAST_WAIT && duration(queue_duration),
    "Waited for approval": bar.kind === "call" && duration(approval_duration),
    Call: number(position + 1),
    Run: runLink(run),
  };
  return [
    head([bar.kind === "wait" && "Approval of ", h("code", tool)], bar, more),
    columns(section("Program", program(call.code, { tool })), [
      section(call.is_request ? "Request" : "Arguments", value(call.arguments)),
      call.error && section("Error", h(".failure", output(call.error))),
      call.result && section(call.is_request ? "Response" : "Result", value(call.result)),
    ]),
  ];
}

async function ofProposal(bar) {
  const it = await get(`proposal/${bar.record.id}`);
  const noun = it.kind === "question" ? "Question about " : "Proposal to ";
  const review = h(
    "a.button",
    { href: link(`review/${it.id}`) },
    it.status === "pending" ? "Review it" : "See the decision",
  );
  return [
    head([noun, h("code", it.tool)], bar, { Run: runLink(it.run) }, it.status),
    columns(section("Program", program(it.code, { tool: it.tool })), [
      proposed(it),
      h("p.part", review),
    ]),
  ];
}

async function ofModel(bar) {
  const { model, input_tokens, output_tokens, error } = bar.record;
  const tokens = (count) => (count === null ? "not recorded" : number(count));
  return [
    head(["Call to ", h("code", model)], bar, {
      "Tokens in": tokens(input_tokens),
      "Tokens out": tokens(output_tokens),
    }),
    error && section("Error", h(".failure", output(error))),
  ];
}

const KINDS = {
  run: ofRun,
  check: ofRun,
  verify: ofRun,
  call: ofCall,
  wait: ofCall,
  proposal: ofProposal,
  model: ofModel,
};

export function inspector() {
  const node = h("section.inspector.card", { "aria-label": "Selected bar" });
  let showing;

  async function show(bar) {
    const wanted = JSON.stringify([bar?.id, bar?.status, { ...bar?.record, call_count: 0 }]);
    if (wanted === showing) return;
    showing = wanted;
    const hint = note(
      "Select a bar to see its program, arguments, result and timing. Drag across the timeline to zoom.",
    );
    const content = bar
      ? await KINDS[bar.kind](bar).catch((error) => notice("bad", error.message))
      : hint;
    if (wanted === showing) fill(node, content);
  }

  return { node, show, update: () => node.querySelector(".live-output")?.update() };
}

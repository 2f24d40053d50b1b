// What happens in this step or, while a value is looked at, what is known of that.
import { edges, given, isLeaf, operandEdges, root, values } from "../model/graph.js";
import { goTo, horizon, isAsking, onUpdate, runTo, select, state } from "../model/state.js";
import {
  counted,
  cutReason,
  derivativeName,
  noun,
  partial,
  placeOf,
  written,
} from "../model/text.js";
import {
  arriving,
  computedAt,
  finishedAt,
  firstNanAt,
  lastStep,
  receivers,
  reverse,
  seed,
  seededAt,
  senders,
  sends,
  sentAt,
  stepAt,
} from "../model/timeline.js";
import { button, byId, make, redraw } from "./dom.js";
import { chainLine, definitionLine, derivativeLine, slopeLine } from "./equations.js";

const nameOf = (v) => values.name[v];
const sumLine = (v, e) => [`sum of ${counted(arriving[v].length, "term")}`, derivativeLine(v, e)];

// For each kind of step: its title, lines as [role, equation], a remark, and buttons.
const accounts = {
  start: () => ({
    title: `How ${nameOf(root)} depends on ${reverse ? "each value" : nameOf(seed)}`,
    remark: reverse
      ? "Next computes each value, and then sends gradients back one edge at a time. Click any value or box to go there."
      : "Next computes each value together with its tangent, in one pass.",
    actions: [
      reverse && button("", () => goTo(seededAt), "Skip to the backward pass"),
      !given.quiz && button("", () => goTo(lastStep, { selected: root }), `Show all ${noun}s`),
    ],
  }),
  compute: ({ value }) => ({
    title: `Compute ${nameOf(value)}`,
    lines: [["value", definitionLine(value)]],
    remark:
      reverse || arriving[value].length
        ? ""
        : `It does not depend on ${nameOf(seed)}, so its tangent is 0.`,
  }),
  seed: ({ value }) => ({
    title: `Start at ${nameOf(value)}`,
    lines: [
      [
        "seed",
        make(
          "span",
          `${derivativeName(value)} = ${partial(value, value)} = `,
          make("span.result", "1"),
        ),
      ],
    ],
    remark: `The derivative of a value with respect to itself is 1.${reverse ? "" : " Every other leaf has tangent 0."}`,
  }),
  edge: ({ edge }) => {
    const [sender, receiver] = [senders[edge], receivers[edge]];
    const title = `From ${nameOf(sender)} ${reverse ? "back" : "on"} to ${nameOf(receiver)}`;
    if (isAsking())
      return {
        title,
        lines: sentAt[arriving[receiver][0]] <= horizon() ? [sumLine(receiver)] : [],
      };
    const lines = sends(edge)
      ? [
          ["slope", slopeLine(edge)],
          ["chain rule", chainLine(edge)],
        ]
      : [];
    if (arriving[receiver].length > 1) lines.push(sumLine(receiver, edge));
    return { title, lines, remark: edgeRemark(edge) };
  },
};

function edgeRemark(e) {
  const [consumer, operand] = [edges.consumer[e], edges.operand[e]];
  if (edges.cut[e]) return `Nothing is sent. This edge is cut, because ${cutReason(e)}.`;
  if (!sends(e))
    return `Nothing is sent, as every path between ${nameOf(senders[e])} and ${nameOf(seed)} is cut.`;
  if (Number.isNaN(values.data[consumer]) && Number.isNaN(edges.slope[e])) {
    return `${nameOf(consumer)} is NaN, so its slope is NaN too.`;
  }
  const repeated = operandEdges(consumer).some(
    (other) => other !== e && edges.operand[other] === operand,
  );
  return repeated
    ? `${nameOf(consumer)} uses ${nameOf(operand)} more than once, and each use has its own edge.`
    : "";
}

function stepAccount() {
  const step = stepAt(state.step);
  const account = accounts[step.kind](step);
  const ending = reverse
    ? "That was the last step. Click any value to see why it has its gradient."
    : `That was the last step: ${partial(root, seed)} = ${written(values.derivative[root])}. Each other leaf needs a pass of its own.`;
  const remarks = [
    horizon() === firstNanAt && firstNanAt > 0 && "This is where the first NaN arises.",
    account.remark,
    horizon() === lastStep && ending,
  ];
  return { ...account, remark: remarks.filter(Boolean).join(" ") };
}

function valueAccount(v) {
  const lines = [];
  if (!isLeaf(v) && computedAt[v] <= horizon()) lines.push(["value", definitionLine(v)]);
  if (sentAt[arriving[v][0]] <= horizon()) lines.push(sumLine(v));
  const finished = finishedAt(v) <= horizon();
  return {
    title: [nameOf(v), placeOf(v)].filter(Boolean).join(", "),
    lines,
    remark:
      v === root ? "Click a neighbour, or a box in the overview, to go to another value." : "",
    actions: [
      !finished && button("primary", () => runTo(v), `Run to its ${noun}`),
      button("", () => select(null), `Return to step ${state.step.toLocaleString("en")}`),
    ],
  };
}

onUpdate(() => {
  const looking = state.selected !== null;
  const {
    title,
    lines = [],
    remark = "",
    actions = [],
  } = looking ? valueAccount(state.selected) : stepAccount();
  const phase = reverse && state.step >= seededAt ? "backward" : "forward";
  document.body.dataset.phase = phase;
  byId("phase").textContent = looking ? "looking at" : reverse ? `${phase} pass` : "forward mode";
  byId("title").textContent = title;
  byId("remark").textContent = remark;
  redraw(
    byId("working"),
    lines.map(([role, line]) => [make("small", role), line]),
  );
  redraw(byId("actions"), actions, byId("centre"));
});

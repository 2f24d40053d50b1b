// The current value, between its operands and its consumers.
import { largestFirst, total } from "../model/causes.js";
import {
  edges,
  isConstant,
  isLeaf,
  operandEdges,
  opOf,
  summands,
  uses,
  values,
} from "../model/graph.js";
import { browse, currentValue, horizon, onUpdate, runTo, state } from "../model/state.js";
import { counted, filled, noun, operandPhrase, placeOf, written } from "../model/text.js";
import { computedAt, reverse, sends, sentAt, stepAt, termOf } from "../model/timeline.js";
import {
  button,
  byId,
  card,
  labelledDerivative,
  make,
  redraw,
  signClass,
  valueSoFar,
} from "./dom.js";

const ROWS = 4;
const isSent = (e) => sentAt[e] <= horizon();

export function askWhy(v) {
  runTo(v, { tab: "why" });
  if (state.selected !== v) return; // A quiz has a question on the way.
  byId("why").focus({ preventScroll: true });
  byId("why").scrollIntoView({ block: "nearest" });
}

function wire(classes, above, below) {
  return make(`span.wire.${classes}`, make("span", above), make("i"), make("span", below));
}

const sending = (amount) => [make("small", "sends "), written(amount)];
const flow = (amount) => `${signClass(amount)}.${reverse ? "backward" : ""}`;

function edgeWire(e) {
  if (!isSent(e)) return wire("");
  if (edges.cut[e]) return wire("cut", "cut");
  const slope = [
    make("small", "slope "),
    make(`span.${signClass(edges.slope[e])}`, written(edges.slope[e])),
  ];
  return sends(e)
    ? wire(flow(termOf(e)), slope, sending(termOf(e)))
    : wire("cut", slope, make("small", "sends nothing"));
}

function neighbour(e, v, centre) {
  const facts = () =>
    make(
      "span.facts",
      make("span", make("small", "value "), valueSoFar(v)),
      " ",
      make("span", labelledDerivative(v)),
    );
  const box =
    v < 0 ? make("span.card.constant", operandPhrase(e)[0]) : card(v, placeOf(v, centre), facts());
  return make(`div.neighbour.${e === stepAt(state.step).edge ? "active" : ""}`, box, edgeWire(e));
}

// The edges with the largest terms and the active one, then one row for all the rest.
function rows(list, ends, role, centre) {
  if (list.length <= ROWS) return list.map((e) => neighbour(e, ends[e], centre));
  const active = state.selected === null ? stepAt(state.step).edge : undefined;
  const ranked = [...largestFirst(list.filter(isSent), termOf), ...list];
  const shown = [...new Set(list.includes(active) ? [active, ...ranked] : ranked)].slice(
    0,
    ROWS - 1,
  );
  const rest = list.filter((e) => !shown.includes(e));
  const sent = rest.filter(isSent);
  const amount = total(sent.map(termOf));
  const members = [...new Set(list.map((e) => ends[e]))].filter((v) => v >= 0);
  const listAll = () => browse(`The ${role}s of ${values.name[centre]}`, members);
  const more = button(
    "card.more",
    listAll,
    counted(rest.length, `more ${role}`),
    make("small", "List all"),
  );
  const extent = make("small", sent.length < rest.length ? "so far" : "together");
  return [
    shown.map((e) => neighbour(e, ends[e], centre)),
    make(
      "div.neighbour",
      more,
      sent.length ? wire(flow(amount), extent, written(amount)) : wire(""),
    ),
  ];
}

function operandRows(v) {
  if (isLeaf(v)) return make("p", "None: this value was given, and not computed.");
  let list = operandEdges(v);
  if (opOf(v).terms.length)
    list = largestFirst(summands(v), (x) => x.amount).flatMap((x) => x.factors);
  if (list.length > ROWS) list = list.filter((e) => !isConstant(e));
  return rows(list, edges.operand, "operand", v);
}

function consumerRows(v) {
  return uses[v].length
    ? rows(uses[v], edges.consumer, "consumer", v)
    : make("p", "None: this is the result.");
}

function inBrief(v) {
  const { definition, terms } = opOf(v);
  if (!terms.length) return filled(definition, v)[0];
  return `a sum of ${counted(terms.length, terms[0].length > 1 ? "product" : "term")}`;
}

function centreOf(v) {
  const definition = isLeaf(v) ? values.name[v] : inBrief(v);
  const place = isLeaf(v) ? values.kind[v] : placeOf(v);
  return [
    make("b", values.name[v]),
    definition !== values.name[v] && make("span.definition", `= ${definition}`),
    place && make("small", place),
    make("span.fact", make("small", "value "), valueSoFar(v)),
    make("span.fact", labelledDerivative(v)),
    (computedAt[v] <= horizon() || state.selected !== null) &&
      button("", () => askWhy(v), `Why this ${noun}?`),
  ];
}

onUpdate(() => {
  const [v, centre] = [currentValue(), byId("centre")];
  centre.className = values.kind[v];
  redraw(centre, centreOf(v));
  redraw(byId("operands"), [make("h2", "Operands"), operandRows(v)], centre);
  redraw(byId("consumers"), [make("h2", "Consumers"), consumerRows(v)], centre);
});

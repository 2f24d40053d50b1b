// The equations of a step: in names, then in numbers, then the result.
import { largestFirst, total } from "../model/causes.js";
import { edges, given, isConstant, operandEdges, opOf, summands, values } from "../model/graph.js";
import { horizon } from "../model/state.js";
import {
  briefNames,
  counted,
  derivativeName,
  digitsToAdd,
  factor,
  filled,
  held,
  operandPhrase,
  partial,
  phraseOf,
  SIGN,
  SUM,
  written,
} from "../model/text.js";
import { arriving, derivativeAt, receivers, senders, sentAt, termOf } from "../model/timeline.js";
import { make } from "./dom.js";

const MOST_TERMS = 3;

// Equal things in a row, each once. A line breaks before an equals sign if it can.
function equation(subject, stages, result, sign = "=") {
  const distinct = [...new Set([subject, ...stages])].slice(1).filter((stage) => stage !== result);
  const right = [...distinct, make("span.result", result)];
  return make(
    "span",
    subject,
    right.map((x, i) => [" ", make("span.stage", `${i ? "=" : sign} `, x)]),
  );
}

// The largest terms and the current one, the sum of the rest, and a count of those to come.
function sumOf(terms, result, describe, { current, waiting } = {}) {
  const ranked = largestFirst(terms, (term) => term.amount);
  const room = terms.length > MOST_TERMS ? MOST_TERMS - 1 : MOST_TERMS;
  const chosen = new Set([...new Set(current ? [current, ...ranked] : ranked)].slice(0, room));
  const rest = terms.filter((term) => !chosen.has(term)).map((term) => term.amount);
  const digits = digitsToAdd([...chosen].map((term) => term.amount).concat(total(rest)), result);
  const chip = (classes, text, note) =>
    make(`span.term.${classes}`, text, " ", make("small", note));
  const chips = [
    ...terms
      .filter((term) => chosen.has(term))
      .map((term) =>
        chip(term === current ? "current" : "", written(term.amount, digits), describe(term)),
      ),
    rest.length &&
      chip("rest", written(total(rest), digits), `from ${counted(rest.length, "other")}`),
    waiting && chip("rest.pending", "?", `${waiting.toLocaleString("en")} to come`),
  ];
  return chips.filter(Boolean).map((x, i) => (i ? [" ", make("span.stage", "+ ", x)] : x));
}

export function definitionLine(v) {
  const { definition, terms } = opOf(v);
  const [subject, result] = [held(phraseOf(v), SUM), written(values.data[v])];
  if (terms.length) {
    const brief = briefNames(
      operandEdges(v).map((e) => edges.operand[e]),
      v,
    );
    const describe = ({ factors }) => {
      if (factors.length > 1) return factors.map((e) => held(operandPhrase(e), SIGN)).join(" × ");
      return isConstant(factors[0]) ? "" : brief(edges.operand[factors[0]]);
    };
    return equation(subject, [sumOf(summands(v), values.data[v], describe)], result);
  }
  const stages = [filled(definition, v), filled(definition, v, values.digits[v])];
  const [names, numbers] = stages.map((phrase) => held(phrase, SUM));
  return equation(subject, [names, numbers], result);
}

export function slopeLine(e) {
  const v = edges.consumer[e];
  const [forms, digits] = given.workings[edges.working[e]];
  const stages = [
    ...forms.map((x) => filled(x, v)),
    ...forms.slice(-1).map((x) => filled(x, v, digits)),
  ];
  return equation(
    partial(v, edges.operand[e]),
    stages.map((x) => held(x, SUM)),
    written(edges.slope[e]),
  );
}

export function chainLine(e) {
  const names = `slope × ${derivativeName(senders[e])}`;
  const numbers = `${written(edges.slope[e])} × ${factor(values.derivative[senders[e]])}`;
  return equation(derivativeName(receivers[e]), [names, numbers], written(termOf(e)), "+=");
}

// A derivative as the sum of the terms that have arrived, of which there must be one at least.
export function derivativeLine(v, activeEdge) {
  const terms = arriving[v]
    .filter((e) => sentAt[e] <= horizon())
    .map((e) => ({ e, amount: termOf(e) }));
  const { number, finished } = derivativeAt(v, horizon());
  const brief = briefNames(
    arriving[v].map((e) => senders[e]),
    v,
  );
  const source = ({ e }) => `from ${brief(senders[e])}`;
  const current = terms.find(({ e }) => e === activeEdge);
  const sum = sumOf(terms, number, source, { current, waiting: arriving[v].length - terms.length });
  return equation(derivativeName(v), [sum], written(number) + (finished ? "" : " so far"));
}

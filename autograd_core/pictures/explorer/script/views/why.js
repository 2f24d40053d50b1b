// Why the current value has its derivative: the terms of its sum, and its strongest path.
import { blockingEdge, largestFirst, shares, strongestPath, total } from "../model/causes.js";
import { edges, root, scopes, values } from "../model/graph.js";
import { browse, currentValue, horizon, onUpdate, runTo, select, state } from "../model/state.js";
import {
  counted,
  cutReason,
  derivativeName,
  digitsToAdd,
  factor,
  noun,
  outerPlaceOf,
  placeOf,
  written,
} from "../model/text.js";
import { arriving, finishedAt, reverse, seed, senders, sends, termOf } from "../model/timeline.js";
import { bar, button, byId, make, redraw, signClass } from "./dom.js";
import { slopeLine } from "./equations.js";

const [MOST_SHARES, MOST_HOPS] = [4, 8];

const located = (v) => [values.name[v], placeOf(v) && ` (${placeOf(v)})`].join("");

function meaningOf(v) {
  const x = values.derivative[v];
  const [cause, effect] = (reverse ? [v, root] : [seed, v]).map((end) => values.name[end]);
  if (!Number.isFinite(x)) return "";
  if (x === 0) return `A small change in ${cause} leaves ${effect} as it is.`;
  return `Raising ${cause} a little ${x > 0 ? "raises" : "lowers"} ${effect}, at a rate of ${written(Math.abs(x))}.`;
}

function makeUpOf(v, { parts }) {
  if (parts.length === 1 || parts[0].amount === 0) return "";
  const bySign = (sign) => parts.map((part) => part.amount).filter((x) => signClass(x) === sign);
  const digits = digitsToAdd([total(bySign("positive"))], values.derivative[v]);
  const kinds = [["positive"], ["negative"], ["", "zero"], ["nan", "NaN"]].map(([sign, name]) => {
    const found = bySign(sign);
    const sum = name ? "" : ` (${written(total(found), digits)} in all)`;
    return found.length && `${found.length.toLocaleString("en")} ${name ?? sign}${sum}`;
  });
  return `It is a sum of ${counted(parts.length, "term")}: ${kinds.filter(Boolean).join(", ")}.`;
}

// What makes terms 0: a cut on the way, a slope of 0, or a sender whose own derivative is 0.
function zerosOf(v) {
  const zeros = arriving[v].filter((e) => termOf(e) === 0);
  const cut = zeros.filter((e) => !sends(e));
  const flat = zeros.filter((e) => sends(e) && edges.slope[e] === 0);
  const unmoved = zeros.filter((e) => sends(e) && edges.slope[e] !== 0);
  const cutAt = (e) => `the path is cut at ${located(edges.consumer[e])}, because ${cutReason(e)}`;
  const reasons = [
    [cut, (e) => cutAt(blockingEdge(e))],
    [flat, (e) => ["the slope is 0: ", slopeLine(e)]],
    [unmoved, (e) => `${derivativeName(senders[e])} is ${written(values.derivative[senders[e]])}`],
  ];
  const lead = ({ length }) =>
    length > 1 ? `${counted(length, "term")} are like this one: ` : "In 1 term ";
  const lines = reasons
    .filter(([found]) => found.length)
    .map(([found, tell]) => make("p.path", lead(found), tell(found.at(-1)), "."));
  return zeros.length > 0 && [make("h2", "Why terms are 0"), lines];
}

function shareRows(v, { kind, parts }) {
  const shown =
    parts.length > MOST_SHARES + 1
      ? parts.slice(0, MOST_SHARES).filter((part) => part.amount !== 0)
      : parts;
  const rest = parts.slice(shown.length);
  const rows = shown.map(({ scope, terms, amount }) => ({
    name: scope < 0 ? values.name[senders[terms[0]]] : scopes.name[scope],
    amount,
    open: () => select(senders[largestFirst(terms, termOf)[0]]),
  }));
  if (rest.length) {
    const members = [...new Set(arriving[v].map((e) => senders[e]))];
    const amount = total(rest.map((part) => part.amount));
    rows.push({
      name: counted(rest.length, "other"),
      amount,
      open: () => browse(`What sends to ${values.name[v]}`, members),
    });
  }
  const amounts = rows.map((row) => row.amount);
  const largest = Math.max(...amounts.filter(Number.isFinite).map(Math.abs));
  const digits = digitsToAdd(amounts, values.derivative[v]);
  return [
    make("h2", `Its terms by ${kind}, largest first`),
    rows.map(({ name, amount, open }) =>
      button(
        "share",
        open,
        make("span.clipped", name),
        " ",
        make(`span.${signClass(amount)}`, written(amount, digits)),
        bar(amount, largest),
      ),
    ),
  ];
}

// The largest term, taken apart.
function largestTerm(v) {
  const [e] = largestFirst(arriving[v].filter(sends), termOf);
  const product = `${written(edges.slope[e])} × ${factor(values.derivative[senders[e]])} = ${written(termOf(e))}`;
  const place = placeOf(senders[e]);
  return [
    make(
      "h2",
      `Its ${arriving[v].length > 1 ? "largest" : "only"} term${place && `, in ${place}`}`,
    ),
    make("p.path", "slope ", slopeLine(e)),
    make("p.path", `slope × ${derivativeName(senders[e])} = ${product}`),
  ];
}

// A slope of 1 changes nothing, so a long path skips those. If still long, it skips its middle.
function hopsOf(path) {
  const hops = path.map((e) => ({ slope: edges.slope[e], to: senders[e] }));
  if (hops.length <= MOST_HOPS) return hops;
  const telling = hops.filter((hop) => hop.slope !== 1 || hop.to === seed);
  if (telling.length <= MOST_HOPS) return telling;
  const middle = telling.slice(3, -3);
  const merged = { slope: productOf(middle), to: middle.at(-1).to, skipped: middle.length };
  return [...telling.slice(0, 3), merged, ...telling.slice(-3)];
}

const productOf = (hops) => hops.reduce((product, hop) => product * hop.slope, 1);

function pathOf(v) {
  const hops = hopsOf(strongestPath(v));
  const stop = (x) =>
    Object.assign(
      button(values.kind[x], () => select(x), values.name[x]),
      { title: located(x) },
    );
  const links = hops.map(({ slope, to, skipped }) => [
    " ",
    make(
      "span.stage",
      make(`span.${signClass(slope)}`, `× ${factor(slope)} `),
      skipped && make("small", `(${skipped} slopes) `),
      "→ ",
      stop(to),
    ),
  ]);
  const outermost = outerPlaceOf(hops[0].to);
  return [
    make(
      "h2",
      `Its strongest path ${reverse ? "to" : "back to"} ${values.name[seed]}${outermost && `, through ${outermost}`}`,
    ),
    make("p.path", stop(v), links, " ", make("span.result", `= ${written(productOf(hops))}`)),
  ];
}

function explanationOf(v) {
  if (finishedAt(v) > horizon()) {
    const run = button("primary", () => runTo(v), "Run to it");
    return make("p", `The ${noun} of ${values.name[v]} is not complete at this step. `, run);
  }
  const verdict = make("b.derivative", `${derivativeName(v)} = ${written(values.derivative[v])}.`);
  if (!arriving[v].length) {
    const reason =
      v === seed ? "The pass starts here." : `It does not depend on ${values.name[seed]}.`;
    return make(
      "p",
      verdict,
      ` ${reason} Click another value, here or in the overview, to ask about that.`,
    );
  }
  const found = shares(v);
  const summary = make("p", verdict, ` ${meaningOf(v)} ${makeUpOf(v, found)}`);
  if (arriving[v].every((e) => termOf(e) === 0)) return [summary, zerosOf(v)];
  return [
    summary,
    make(
      "div.columns",
      make("div", shareRows(v, found), zerosOf(v)),
      make("div", largestTerm(v), pathOf(v)),
    ),
  ];
}

onUpdate(() => state.tab === "why" && redraw(byId("why"), explanationOf(currentValue())));

// Where a derivative comes from: its terms by scope, its strongest path, and what blocks it.
import { allValues, edges, scopes, scopesAround } from "./graph.js";
import { arriving, reverse, seed, senders, sends, termOf } from "./timeline.js";

// For sorting. NaN comes first, as it decides any sum that it is in.
export const magnitude = (x) => (Number.isNaN(x) ? Infinity : Math.abs(x));
export const total = (numbers) => numbers.reduce((sum, x) => sum + x, 0);

export function largestFirst(items, amount) {
  return items.toSorted((a, b) => magnitude(amount(b)) - magnitude(amount(a)) || 0);
}

// Items by the outermost scope in which their paths differ. Those in no such scope are under -1.
export function byScope(items, pathOf) {
  const paths = items.map(pathOf);
  let depth = 0;
  while (depth < paths[0].length && paths.every((path) => path[depth] === paths[0][depth])) depth++;
  const groups = new Map();
  items.forEach((item, i) => {
    const scope = paths[i][depth] ?? -1;
    if (!groups.has(scope)) groups.set(scope, []);
    groups.get(scope).push(item);
  });
  return groups;
}

// A derivative's terms, added up by sample or whichever scope tells them apart, else one by one.
export function shares(v) {
  const groups = byScope(arriving[v], (e) => scopesAround(senders[e]));
  const kinds = new Set([...groups.keys()].filter((s) => s >= 0).map((s) => scopes.kind[s]));
  const parts = [...groups].flatMap(([scope, terms]) =>
    scope < 0 ? terms.map((e) => ({ scope, terms: [e] })) : [{ scope, terms }],
  );
  for (const part of parts) part.amount = total(part.terms.map(termOf));
  return {
    kind: kinds.size === 1 ? [...kinds][0] : reverse ? "consumer" : "operand",
    parts: largestFirst(parts, (part) => part.amount),
  };
}

let strongestEdge = null; // For each value, the edge by which its strongest path arrives.

function findStrongestEdges() {
  const strength = { [seed]: 0 }; // Logarithms, as a long product would underflow.
  strongestEdge = [];
  for (const v of reverse ? allValues.toReversed() : allValues) {
    for (const e of arriving[v].filter(sends)) {
      const through = strength[senders[e]] + Math.log(Math.abs(edges.slope[e]));
      const rank = Number.isNaN(through) ? Infinity : through;
      if (strongestEdge[v] === undefined || rank > strength[v])
        [strength[v], strongestEdge[v]] = [rank, e];
    }
  }
}

// The edges from a value to the seed whose slopes have the largest product. None if all are cut.
export function strongestPath(v) {
  if (!strongestEdge) findStrongestEdges();
  const path = [];
  for (let e = strongestEdge[v]; e !== undefined; e = strongestEdge[senders[e]]) path.push(e);
  return path;
}

// For an edge that sends nothing, the cut edge that is to blame, or one of them.
export function blockingEdge(e) {
  while (!edges.cut[e]) e = arriving[senders[e]][0];
  return e;
}

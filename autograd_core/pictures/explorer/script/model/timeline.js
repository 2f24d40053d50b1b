// When each number becomes known. Step 0 is the start, before anything has happened.
//
// Both modes carry a derivative along each edge, from a sender to a receiver: reverse mode from
// consumer to operand, and forward mode the other way.
import {
  allValues,
  edges,
  firstEdge,
  given,
  range,
  root,
  scopes,
  scopesAround,
  values,
} from "./graph.js";

const [COMPUTE, SEED] = [-1, -2]; // As in walk.py.

export const reverse = given.wrt === null;
export const seed = reverse ? root : given.wrt;
export const lastStep = given.steps.value.length;
export const [senders, receivers] = reverse
  ? [edges.consumer, edges.operand]
  : [edges.operand, edges.consumer];

export const sends = (e) => !edges.cut[e] && values.live[senders[e]] === 1;
export const termOf = (e) => (sends(e) ? edges.slope[e] * values.derivative[senders[e]] : 0);

export function stepAt(t) {
  if (t === 0) return { kind: "start", value: seed };
  const [value, position] = [given.steps.value[t - 1], given.steps.position[t - 1]];
  if (position === COMPUTE) return { kind: "compute", value };
  if (position === SEED) return { kind: "seed", value };
  return { kind: "edge", value, edge: firstEdge[value] + position };
}

export const seededAt = given.steps.position.indexOf(SEED) + 1;
export const computedAt = allValues.map(() => 0);
export const sentAt = edges.operand.map(() => Infinity);
export const arriving = allValues.map(() => []); // The edges that add to a derivative, in order.
export const sumAfter = new Float64Array(sentAt.length);
for (let t = 1; t <= lastStep; t++) {
  const { kind, value, edge } = stepAt(t);
  if (kind === "compute") computedAt[value] = t;
  if (kind === "edge") {
    const earlier = arriving[receivers[edge]];
    sumAfter[edge] = (sumAfter[earlier.at(-1)] ?? 0) + termOf(edge);
    sentAt[edge] = t;
    earlier.push(edge);
  }
}

// The step that completes a value's derivative.
export const finishedAt = (v) => sentAt[arriving[v].at(-1)] ?? Math.max(seededAt, computedAt[v]);

// A derivative as it stands after step t. Its number is null until a term arrives.
export function derivativeAt(v, t) {
  if (t >= finishedAt(v)) return { number: values.derivative[v], finished: true };
  let [low, high] = [0, arriving[v].length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sentAt[arriving[v][middle]] <= t) low = middle + 1;
    else high = middle;
  }
  return { number: low ? sumAfter[arriving[v][low - 1]] : null, finished: false };
}

export const firstNanAt = (() => {
  if (given.nan === null) return null;
  if (Number.isNaN(values.data[given.nan])) return computedAt[given.nan];
  const edge = arriving[given.nan].find((e) => Number.isNaN(sumAfter[e]));
  return sentAt[edge] ?? finishedAt(given.nan);
})();

// What a step can go over: for each, the unit that a value belongs to, if any.
export const strides = [
  { name: "edge" },
  { name: "value", unit: (v) => v },
  ...[...new Set(scopes.kind)].reverse().map((name) => ({
    name,
    unit: (v) => scopesAround(v).findLast((s) => scopes.kind[s] === name),
  })),
];

// The nearest step, forward (1) or back (-1), that ends a unit or a pass.
export function nextStop(t, direction, { unit }) {
  const isStop = (at) => {
    if (!unit || at <= 0 || at >= lastStep || at === seededAt || at === seededAt - 1) return true;
    const [own, following] = range(2, at).map((i) => unit(stepAt(i).value));
    return own !== undefined && own !== following;
  };
  do t += direction;
  while (!isStop(t));
  return t;
}

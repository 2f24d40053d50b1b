// The graph that page.py wrote. A value, edge or scope is its place in these tables, and -1 is none.

function decoded(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
}

const unpacked = (base64) => new Float64Array(decoded(base64).buffer);
const deflated = new Response(decoded(document.getElementById("data").textContent)).body;

export const given = await new Response(
  deflated.pipeThrough(new DecompressionStream("deflate")),
).json();
export const { values, edges, scopes, boxes } = given;
values.data = unpacked(values.data);
values.derivative = unpacked(values.derivative);
edges.slope = unpacked(edges.slope); // For an operand that is a constant, this is its number.

export const range = (length, start = 0) => Array.from({ length }, (_, i) => start + i);
export const allValues = range(values.name.length);
export const root = allValues.at(-1);
export const opOf = (v) => given.ops[values.op[v]];
export const isLeaf = (v) => values.op[v] < 0;
export const isConstant = (e) => edges.operand[e] < 0;

// Each value's operands are a run of edges.
export const firstEdge = [];
export const uses = allValues.map(() => []);
edges.consumer = [];
for (const v of allValues) {
  firstEdge.push(edges.consumer.length);
  for (const e of operandEdges(v)) {
    edges.consumer.push(v);
    if (!isConstant(e)) uses[edges.operand[e]].push(e);
  }
}

export function operandEdges(v) {
  return range(opOf(v)?.arity ?? 0, firstEdge[v]);
}

export const operandNumber = (e) =>
  isConstant(e) ? edges.slope[e] : values.data[edges.operand[e]];

// For a long sum: each term's edges, and its number.
export function summands(v) {
  return opOf(v).terms.map((positions) => {
    const factors = positions.map((position) => firstEdge[v] + position);
    return { factors, amount: factors.reduce((product, e) => product * operandNumber(e), 1) };
  });
}

const scopePaths = [];
scopes.parent.forEach((parent, s) => scopePaths.push([...(scopePaths[parent] ?? []), s]));

// The scopes around a value, outermost first.
export const scopesAround = (v) => scopePaths[values.scope[v]] ?? [];

// Numbers, names and formulas as text. The rules for brackets are those of notation.py.
import {
  edges,
  firstEdge,
  given,
  isConstant,
  operandNumber,
  scopes,
  scopesAround,
  values,
} from "./graph.js";
import { reverse } from "./timeline.js";

export const [SUM, SIGN, ATOM] = [1, 3, 5]; // How tightly a phrase binds.
export const word = reverse ? "grad" : "tangent";
export const noun = reverse ? "gradient" : "tangent";

export function written(x, digits = given.digits) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "∞" : "−∞";
  const [mantissa, exponent] = x.toExponential(digits - 1).split("e");
  const trimmed = (text) => (text.includes(".") ? text.replace(/\.?0*$/, "") : text);
  const plain = exponent >= -4 && exponent < digits;
  const text = plain ? trimmed(x.toPrecision(digits)) : `${trimmed(mantissa)}e${Number(exponent)}`;
  return text.replaceAll("-", "−");
}

// A constant reads as it was typed, if that is short.
export function writtenConstant(x, digits = given.digits) {
  const short = Math.max(digits, 7);
  return written(x, Number(x.toPrecision(short)) === x ? short : digits);
}

// The digits that the terms of a sum need, so that they add up as written although they cancel.
export function digitsToAdd(terms, total) {
  const largest = terms.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  const lost = Math.floor(Math.log10(largest / Math.abs(total)));
  return Number.isFinite(lost) ? Math.min(17, given.digits + Math.max(0, lost)) : given.digits;
}

export const counted = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const numeral = (text) => [text, /^−|e/.test(text) ? SIGN : ATOM];
export const phraseOf = (v) => [values.name[v], values.binding[v]];

// A phrase as it reads in a place that needs such a binding.
export function held([text, binding], needed, role = "first") {
  if (role === "exponent" && /^−?\d+$/.test(text)) {
    return [...text].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻").join("");
  }
  const bracketed = binding < needed || (role !== "first" && text.startsWith("−"));
  return (role === "exponent" ? "^" : "") + (bracketed ? `(${text})` : text);
}

export const factor = (x, digits) => held(numeral(written(x, digits)), SIGN, "later");
export const partial = (top, bottom) =>
  `∂${held(phraseOf(top), ATOM)}/∂${held(phraseOf(bottom), ATOM)}`;
export const derivativeName = (v) => `${word}(${values.name[v]})`;

// An operand by name or, given digits, by number.
export function operandPhrase(e, digits) {
  if (isConstant(e)) return numeral(writtenConstant(operandNumber(e), digits));
  return digits ? numeral(written(operandNumber(e), digits)) : phraseOf(edges.operand[e]);
}

// One of a value's formulas in names or, given digits, in numbers.
export function filled([parts, binding], v, digits) {
  const result = digits ? numeral(written(values.data[v], digits)) : phraseOf(v);
  const fill = ([slot, ...place]) =>
    held(slot < 0 ? result : operandPhrase(firstEdge[v] + slot, digits), ...place);
  return [parts.map((part) => (typeof part === "string" ? part : fill(part))).join(""), binding];
}

// Why an edge is cut.
export function cutReason(e) {
  const v = edges.consumer[e];
  const [[condition], digits] = given.workings[edges.working[e]];
  const { name } = given.ops[values.op[v]];
  if (!condition) return `“${name}” passes no derivative for this operand`;
  return `${filled(condition, v)[0]}: here, ${filled(condition, v, digits)[0]}`;
}

// Where a value is, leaving out the scopes that it shares with another.
export function placeOf(v, other) {
  const shared = other === undefined ? [] : scopesAround(other);
  const path = scopesAround(v);
  if (path.length)
    return path
      .filter((s) => !shared.includes(s))
      .map((s) => scopes.name[s])
      .join(" / ");
  const { origin } = values;
  return origin[v] >= 0 && origin[v] !== origin[other] ? `after ${scopes.name[origin[v]]}` : "";
}

export const outerPlaceOf = (v, other) => placeOf(v, other).split(" / ")[0];

// A way to name some values briefly: each by its name or, if others have that too, by its place.
export function briefNames(members, other) {
  const owners = new Map();
  for (const v of members)
    owners.set(values.name[v], (owners.get(values.name[v]) ?? new Set()).add(v));
  return (v) => (owners.get(values.name[v]).size > 1 && outerPlaceOf(v, other)) || values.name[v];
}

// A derivative as `derivativeAt` gives it.
export function writtenSoFar({ number, finished }, digits) {
  return number === null ? "pending" : written(number, digits) + (finished ? "" : " + ?");
}

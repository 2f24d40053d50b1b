// Small pieces that the views share. Text is only ever added as text, so a label cannot be markup.
import { values } from "../model/graph.js";
import { currentValue, horizon, select } from "../model/state.js";
import { word, written, writtenSoFar } from "../model/text.js";
import { computedAt, derivativeAt } from "../model/timeline.js";

export const byId = (id) => document.getElementById(id);

// make("span.a.b", ...) is a span of two classes. Children that are empty or false are left out.
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function button(classes, onclick, ...children) {
  return Object.assign(make(`button.${classes}`, ...children), { onclick });
}

// Replace an element's children, without dropping the keyboard's focus out of the page.
export function redraw(element, children, fallback = element) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...[children].flat(Infinity).filter(Boolean));
  if (focused && !focused.isConnected) {
    const twin = [...element.querySelectorAll("button")].find(
      (x) => x.textContent === focused.textContent,
    );
    (twin ?? fallback).focus({ preventScroll: true });
  }
}

export const signClass = (x) => (x > 0 ? "positive" : x < 0 ? "negative" : x === 0 ? "" : "nan");
export const valueSoFar = (v) => (computedAt[v] <= horizon() ? written(values.data[v]) : "?");

export function derivativeSoFar(v) {
  const found = derivativeAt(v, horizon());
  return make(found.number === null ? "span.pending" : "span.derivative", writtenSoFar(found));
}

// A number's size beside the largest of its kind, coloured by its sign.
export function bar(x, largest) {
  const element = make(`span.bar.${signClass(x)}`);
  element.style.width = `${Number.isFinite(x) ? (100 * Math.abs(x)) / largest || 0 : 100}%`;
  return element;
}

// A button that goes to a value: its name and place, above whatever else is given.
export function card(v, place, ...details) {
  const heading = make(
    "span.clipped",
    make("b", values.name[v]),
    place && [" ", make("small", place)],
  );
  const here = v === currentValue() ? "here" : "";
  const element = button(`card.${values.kind[v]}.${here}`, () => select(v), heading, details);
  element.title = heading.textContent;
  return element;
}

export const labelledDerivative = (v) => [make("small", `${word} `), derivativeSoFar(v)];

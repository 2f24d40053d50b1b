// The folded picture: where the step is, and the numbers that it has reached.
import { boxes, edges, firstEdge, given, operandEdges, values } from "../model/graph.js";
import { browse, currentValue, horizon, onUpdate, select, state } from "../model/state.js";
import { word, written } from "../model/text.js";
import { computedAt, derivativeAt, firstNanAt, sentAt, stepAt } from "../model/timeline.js";
import { camera } from "./camera.js";
import { byId } from "./dom.js";

const DIGIT_WIDTH = 6.9; // In the picture's units. A text that outgrows its room is squeezed.
byId("stage").innerHTML = given.svg ?? ""; // Graphviz has escaped the labels.
const drawing = byId("stage").querySelector("svg");
export const isDrawn = drawing !== null;

const boxOf = [];
for (const box of boxes) for (const v of box.members) boxOf[v] = box;

// One number, or the range of many.
function spanOf(numbers, many) {
  const real = numbers.filter((x) => !Number.isNaN(x));
  const ends = real.length
    ? [Math.min, Math.max].map((pick) => real.reduce((a, b) => pick(a, b)))
    : [];
  const span = [...new Set(ends.map((x) => written(x, many ? 2 : given.digits)))].join(" … ");
  return [span, real.length < numbers.length && "NaN"].filter(Boolean).join(", ");
}

function prepareBox(box) {
  const element = byId(box.id);
  const [value, , derivative] = [...element.querySelectorAll("text")].slice(-3);
  const open = () =>
    box.members.length > 1 ? browse(box.name, box.members) : select(box.members[0]);
  element.setAttribute("role", "button");
  element.tabIndex = 0;
  element.onclick = open;
  return { box, element, value, derivative, room: derivative.textContent.length };
}

// Graphviz titles an edge "tail->head". One that stands for a single slope has the id "head-position".
function prepareLine(element) {
  const [tail, head] = element.querySelector("title").textContent.split("->");
  const box = boxes.find(({ id }) => id === head);
  const position = element.id.match(/^n\d+-(\d+)$/)?.[1];
  return {
    element,
    tail,
    head,
    edge: position && firstEdge[box.members[0]] + Number(position),
    box,
  };
}

const isReached = (box) => computedAt[box.members[0]] <= horizon();

function showBox({ box, element, value, derivative, room }, near) {
  const many = box.outputs.length > 1;
  const computed = box.outputs.filter((v) => computedAt[v] <= horizon());
  const found = box.outputs.map((v) => derivativeAt(v, horizon()));
  const numbers = found.map(({ number }) => number).filter((x) => x !== null);
  const more = found.every(({ finished }) => finished) ? "" : " + ?";
  value.textContent =
    spanOf(
      computed.map((v) => values.data[v]),
      many,
    ) || "?";
  derivative.textContent = numbers.length ? spanOf(numbers, many) + more : "pending";
  derivative.setAttribute("lengthAdjust", "spacingAndGlyphs");
  if (derivative.textContent.length > room + 1)
    derivative.setAttribute("textLength", room * DIGIT_WIDTH);
  else derivative.removeAttribute("textLength");
  derivative.classList.toggle("pending", !numbers.length);
  const here = box === boxOf[currentValue()];
  element.classList.toggle("here", here);
  element.classList.toggle("near", near.includes(box.id));
  element.classList.toggle("broken", box === boxOf[given.nan] && firstNanAt <= horizon());
  for (const part of [element, byId(`${box.id}c`)])
    part?.classList.toggle("unreached", !here && !isReached(box));
  element.setAttribute("aria-current", here);
  element.setAttribute(
    "aria-label",
    `${box.name}, value ${value.textContent}, ${word} ${derivative.textContent}`,
  );
}

function startOverview() {
  const shapes = boxes.filter((box) => box.members.length).map(prepareBox);
  const lines = [...drawing.querySelectorAll(".edge")].map(prepareLine);
  for (const title of drawing.querySelectorAll("title")) title.remove(); // They would be tooltips.
  for (const part of drawing.querySelectorAll(".edge, .cluster, .node:not([role])"))
    part.ariaHidden = true;
  drawing.setAttribute("role", "group"); // As an image, it would hide its buttons from screen readers.
  drawing.ariaLabel = "The graph";
  const view = camera(byId("stage"), drawing);
  const follow = () => view.show(byId(boxOf[currentValue()].id));
  byId("zoom-in").onclick = () => view.zoom(1.4);
  byId("zoom-out").onclick = () => view.zoom(1 / 1.4);
  byId("fit").onclick = view.fit;
  new ResizeObserver(follow).observe(byId("stage"));

  onUpdate(() => {
    if (state.tab !== "overview" || state.opened.length) return;
    const { kind, value, edge } = stepAt(state.step);
    const active = kind === "compute" ? operandEdges(value) : kind === "edge" ? [edge] : [];
    const near = [...new Set(active.map((e) => boxOf[edges.operand[e]]?.id))];
    const onward = new Set(state.selected === null ? [] : [boxOf[state.selected].id]);
    for (const id of onward) for (const line of lines) if (line.tail === id) onward.add(line.head);
    for (const shape of shapes) showBox(shape, near);
    for (const { element, tail, head, edge: own, box } of lines) {
      const joins =
        own === undefined ? near.includes(tail) && head === boxOf[value].id : active.includes(own);
      element.classList.toggle("active", joins);
      element.classList.toggle("onward", onward.has(tail));
      element.classList.toggle("unreached", !isReached(box) && !onward.has(tail));
      element.classList.toggle("unsent", sentAt[own] > horizon());
    }
    follow();
  });
}

if (isDrawn) startOverview();

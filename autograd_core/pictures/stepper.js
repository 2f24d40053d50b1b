// Plays the steps that stepper.py wrote. All arithmetic was done there: this only shows it.
"use strict";

const byId = (id) => document.getElementById(id);
const stage = byId("stage");
const svg = stage.querySelector("svg");
const slider = byId("slider");
const steps = [
  {
    phase: "start",
    title: "Only the leaves have values so far",
    lines: [],
    remark:
      "Step with Next or the arrow keys. Click a value to see its paths to the root. " +
      "Drag to pan, and click and then scroll to zoom.",
  },
  ...JSON.parse(byId("steps").textContent),
];
const last = steps.length - 1;
const where = (test) => steps.flatMap((step, i) => (test(step) ? [i] : []));

// For each value: when it is computed, the steps that add to its gradient, and its two numbers.
const values = new Map();
for (const { node, operand } of steps) {
  for (const id of [node, operand]) {
    if (!id || values.has(id)) continue;
    const [value, , grad] = [...byId(id).querySelectorAll("text")].slice(-3);
    value.classList.add("value");
    grad.classList.add("grad");
    values.set(id, {
      value,
      grad,
      number: value.textContent,
      computed: where((s) => s.phase === "forward" && s.node === id)[0] ?? 0,
      terms: where((s) => s.operand === id || (s.phase === "backward" && !s.operand && s.node === id)),
    });
  }
}
const edges = [...svg.querySelectorAll(".edge")].map((element) => ({
  element,
  head: element.id.split("-")[0],
  sent: where((s) => s.edge === element.id)[0] ?? 0,
}));

// Showing a step

let now = 0;

function go(target) {
  now = Math.max(0, Math.min(last, target));
  const step = steps[now];
  document.body.dataset.phase = step.phase;
  slider.value = now;
  byId("counter").textContent = `${now} / ${last}`;
  byId("back").disabled = now === 0;
  byId("next").disabled = now === last;
  showGraph(step);
  showWorking(step);
  keepInView(step.operand ?? step.node);
}

function showGraph(step) {
  const giving = step.sources ?? (step.operand ? [step.node] : []);
  for (const element of svg.querySelectorAll(".node")) {
    element.classList.toggle("giving", giving.includes(element.id));
    element.classList.toggle("taking", element.id === (step.operand ?? step.node));
  }
  for (const [id, { value, grad, number, computed, terms }] of values) {
    const latest = terms.findLast((i) => i <= now);
    const more = now < terms.at(-1) ? " + ?" : "";
    byId(id).classList.toggle("unreached", now < computed);
    byId(`${id}c`)?.classList.toggle("unreached", now < computed); // Its constants.
    value.textContent = now < computed ? "?" : number;
    grad.textContent = latest ? steps[latest].grad + more : "pending";
    grad.classList.toggle("pending", !latest);
    byId(id).dataset.grad = latest ? steps[latest].exact : "pending";
  }
  for (const { element, head, sent } of edges) {
    const { computed } = values.get(head);
    element.classList.toggle("unreached", now < computed);
    element.classList.toggle("unsent", now < sent);
    element.classList.toggle("active", now > 0 && (now === sent || now === computed));
  }
}

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function row(role, subject, ...working) {
  return [make("span", "role", role), make("span", "subject", subject), make("span", "", ...working)];
}

function showWorking(step) {
  const roles = step.operand ? ["local derivative", "local × upstream"] : [""];
  const rows = step.lines.flatMap(([subject, rule, numbers, result], i) => {
    const stages = [...new Set([rule, numbers])].filter((text) => text && text !== result);
    const working = stages.map((text) => `${text} = `);
    return row(roles[i], subject, ...working, make("span", "result", result));
  });
  byId("phase").textContent = step.phase;
  byId("title").textContent = step.title;
  byId("working").replaceChildren(...rows, ...(step.operand ? sumRow(step) : []));
  byId("remark").textContent = step.remark;
}

// The operand's gradient, as a sum with one term for each edge that leaves it.
function sumRow(step) {
  const { terms } = values.get(step.operand);
  const parts = terms.flatMap((i) => {
    const state = i > now ? "waiting" : i === now ? "current" : "";
    const amount = i > now ? "pending" : (steps[i].sent ?? "nothing");
    return [" + ", make("span", `term ${state}`, amount, make("small", "", `from ${steps[i].name}`))];
  });
  const total = [" = ", make("span", "result", step.grad), now < terms.at(-1) ? " so far" : ""];
  const role = terms.length > 1 ? `sum of ${terms.length} edges` : "its only edge";
  return row(role, `grad(${step.operandName}) =`, ...parts.slice(1), ...total);
}

// A click on a value shows its paths to the root.

let traced = null;

function trace(id) {
  traced = values.has(id) && id !== traced ? id : null;
  const found = new Set(traced ? [traced] : []);
  for (const item of found) {
    for (const step of steps) if (step.operand === item) found.add(step.edge).add(step.node);
  }
  stage.classList.toggle("tracing", traced !== null);
  for (const element of svg.querySelectorAll(".node, .edge")) {
    element.classList.toggle("on-path", found.has(element.id));
  }
}

// Pan and zoom move the view box.

const view = svg.viewBox.baseVal;
const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
const inGraph = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
const centre = (box) => inGraph(box.x + box.width / 2, box.y + box.height / 2);

function zoom(factor, about = centre(stage.getBoundingClientRect())) {
  const width = Math.max(100, Math.min(2 * whole.width, view.width / factor));
  const scale = width / view.width;
  view.x = about.x + (view.x - about.x) * scale;
  view.y = about.y + (view.y - about.y) * scale;
  view.width *= scale;
  view.height *= scale;
}

function pan(from, to) {
  view.x += from.x - to.x;
  view.y += from.y - to.y;
}

function keepInView(id) {
  if (!id) return;
  const [box, frame] = [byId(id), stage].map((element) => element.getBoundingClientRect());
  const across = box.left >= frame.left && box.right <= frame.right;
  if (!across || box.top < frame.top || box.bottom > frame.bottom) pan(centre(box), centre(frame));
}

let drag = null;
stage.onpointerdown = ({ x, y, target, pointerId }) => {
  drag = { x, y, held: inGraph(x, y), node: target.closest(".node")?.id, moved: false };
  stage.setPointerCapture(pointerId);
};
stage.onpointermove = ({ x, y }) => {
  if (!drag) return;
  drag.moved ||= Math.hypot(x - drag.x, y - drag.y) > 4;
  if (drag.moved) pan(drag.held, inGraph(x, y));
};
stage.onpointerup = () => drag && !drag.moved && trace(drag.node);
stage.onlostpointercapture = () => (drag = null);
stage.onwheel = (event) => {
  if (!event.ctrlKey && !document.hasFocus()) return; // The reader is scrolling past.
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), inGraph(event.x, event.y));
};

// The controls

let timer = null;

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  if (timer) return pause();
  const advance = () => (go(now + 1), now === last && pause());
  if (now === last) go(0);
  byId("play").textContent = "Pause";
  timer = setInterval(advance, 1200);
}

function jump(target) {
  pause();
  go(target);
}

const keys = {
  ArrowLeft: () => jump(now - 1),
  ArrowRight: () => jump(now + 1),
  Home: () => jump(0),
  End: () => jump(last),
  Escape: () => trace(null),
  " ": play,
};
document.onkeydown = (event) => {
  const pressesButton = event.key === " " && event.target.matches("button");
  if (!keys[event.key] || pressesButton || event.altKey || event.metaKey) return;
  event.preventDefault();
  keys[event.key]();
};
byId("back").onclick = keys.ArrowLeft;
byId("next").onclick = keys.ArrowRight;
byId("play").onclick = play;
byId("zoom-in").onclick = () => zoom(1.4);
byId("zoom-out").onclick = () => zoom(1 / 1.4);
byId("fit").onclick = () => Object.assign(view, whole);
slider.oninput = () => jump(slider.valueAsNumber);
slider.max = last;
go(0);

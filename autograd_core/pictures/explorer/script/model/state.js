// Where the reader is. Every change goes through `update`, which redraws the views.
import { given } from "./graph.js";
import { finishedAt, lastStep, receivers, stepAt } from "./timeline.js";

export const state = {
  step: 0,
  selected: null, // A value that is looked at in place of the step's own.
  tab: "overview",
  opened: [], // The groups of values that lead from the overview to what is listed in its place.
  answered: 0, // In a quiz, the step of the latest question that was settled.
};
const listeners = [];

export function onUpdate(listener) {
  listeners.push(listener);
}

export function update(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

// In a quiz, each step that completes a derivative asks for it first.
export function isQuestion(t) {
  const { edge } = stepAt(t);
  return given.quiz && edge !== undefined && finishedAt(receivers[edge]) === t;
}

export const isAsking = () => state.step > state.answered && isQuestion(state.step);

// The latest step whose outcome may be shown.
export const horizon = () => state.step - isAsking();

export const currentValue = () => state.selected ?? stepAt(state.step).value;

// Go to a step, or as far as the first open question on the way.
export function goTo(target, changes = {}) {
  const step = Math.max(0, Math.min(lastStep, target));
  for (let t = state.answered + 1; given.quiz && t <= step; t++) {
    if (isQuestion(t)) return update({ step: t, selected: null });
  }
  update({ step, selected: null, ...changes });
}

export const select = (v) => update({ selected: v });

// Look at a value, after running on until its derivative is complete.
export function runTo(v, changes = {}) {
  goTo(Math.max(state.step, finishedAt(v)), { selected: v, ...changes });
}

// List some values in place of the overview.
export function browse(name, members) {
  update({ tab: "overview", opened: [{ name, members }] });
}

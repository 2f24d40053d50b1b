// Ask for a derivative, mark the answer, and keep the score.
import { edges, given, range, values } from "../model/graph.js";
import { isAsking, isQuestion, onUpdate, state, update } from "../model/state.js";
import { cutReason, derivativeName, written } from "../model/text.js";
import {
  arriving,
  lastStep,
  receivers,
  senders,
  sends,
  stepAt,
  termOf,
} from "../model/timeline.js";
import { byId, make, redraw } from "./dom.js";
import { slopeLine } from "./equations.js";

const TOLERANCE = 0.01; // Lets through an answer that was worked out from three digits.
const questions = given.quiz ? range(lastStep, 1).filter(isQuestion) : [];
const helped = new Set(); // The questions that were not answered at the first try.
let posed = null;

const say = (...words) => redraw(byId("feedback"), words);
const askedEdge = () => stepAt(state.step).edge;

// A decimal with a point or a comma, a fraction, or ∞ or NaN as the page writes them. Else null.
function parsed(text) {
  const plain = text
    .trim()
    .replaceAll("−", "-")
    .replaceAll(",", ".")
    .replace(/∞|inf(inity)?/i, "Infinity");
  if (/^nan$/i.test(plain)) return NaN;
  const parts = plain.split("/").map((part) => (part.trim() ? Number(part) : NaN));
  return parts.length > 2 || parts.some(Number.isNaN) ? null : parts[0] / (parts[1] ?? 1);
}

function isNear(answer, x, slack = 0) {
  if (!Number.isFinite(x)) return Object.is(answer, x);
  return Math.abs(answer - x) <= TOLERANCE * Math.abs(x) + slack;
}

function likelySlip(answer, e) {
  const right = values.derivative[receivers[e]];
  if (isNear(answer, -right)) return "Check the sign.";
  if (isNear(answer, termOf(e))) return "That is this edge's term alone. Add the earlier ones.";
  if (sends(e) && isNear(answer, edges.slope[e])) {
    return `That is the slope. Multiply it by ${derivativeName(senders[e])}.`;
  }
  return "Try again, or ask for a hint.";
}

function settle(verdict) {
  update({ answered: state.step });
  const asked = questions.indexOf(state.step) + 1;
  say(
    make("b", verdict),
    ` ${asked - helped.size} of ${asked} right at the first try, with ${questions.length - asked} to go.`,
  );
  byId("next").focus({ preventScroll: true });
}

function checkAnswer() {
  const [answer, e] = [parsed(byId("answer").value), askedEdge()];
  if (answer === null) return say("Type a number, such as -0.25 or 1/3.");
  // Where terms cancel, the rounding of those on the page is all that an answer can have left.
  const slack = arriving[receivers[e]].reduce((sum, x) => sum + Math.abs(termOf(x)), 0) * 5e-4;
  if (isNear(answer, values.derivative[receivers[e]], slack)) return settle("Right.");
  helped.add(state.step);
  say(make("b", `Not ${written(answer)}.`), ` ${likelySlip(answer, e)}`);
}

byId("check").onclick = checkAnswer;
byId("answer").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault(); // Else it would go on to press Next, which a right answer focuses.
  checkAnswer();
};
byId("hint").onclick = () => {
  const e = askedEdge();
  helped.add(state.step);
  if (sends(e)) say(slopeLine(e), `. Multiply that by ${derivativeName(senders[e])}.`);
  else
    say(
      edges.cut[e] ? `This edge is cut, because ${cutReason(e)}.` : "Nothing reached its sender.",
    );
};
byId("reveal").onclick = () => {
  helped.add(state.step);
  settle("Shown.");
};

onUpdate(() => {
  const asking = isAsking();
  byId("quiz").hidden =
    state.selected !== null || !(asking || (posed === state.step && state.answered === posed));
  for (const control of byId("quiz").querySelectorAll("label, button")) control.hidden = !asking;
  if (asking && posed !== state.step) {
    posed = state.step;
    byId("question").textContent = `${derivativeName(receivers[askedEdge()])} =`;
    byId("answer").value = "";
    byId("answer").focus();
    say();
  }
});

// The explorer. `model/` knows the numbers, and each of `views/` redraws itself when the state changes.
// page.py joins these modules into one script, so no two may declare the same top-level name.
import "./views/closeup.js";
import "./views/find.js";
import "./views/inside.js";
import "./views/layers.js";
import "./views/overview.js";
import "./views/quiz.js";
import "./views/why.js";
import "./views/working.js";
// Last, as it scrolls to what the views have drawn:
import "./controls.js";
import { root, values } from "./model/graph.js";
import { update } from "./model/state.js";
import { word } from "./model/text.js";
import { reverse, seed } from "./model/timeline.js";
import { byId } from "./views/dom.js";

const [effect, cause] = reverse ? [values.name[root], "it"] : ["it", values.name[seed]];
byId("meaning").textContent =
  `A value's ${word} is the derivative of ${effect} with respect to ${cause}. An edge's slope is the derivative ` +
  `of one operation in one operand. Each edge sends its slope times its sender's ${word}, and each value adds up what it is sent.`;
update();

// The values in a box, by scope, down to a single one. It also stands in for an undrawn overview.
import { byScope, magnitude } from "../model/causes.js";
import {
  boxes,
  edges,
  given,
  isLeaf,
  range,
  scopes,
  scopesAround,
  uses,
  values,
} from "../model/graph.js";
import { currentValue, goTo, horizon, onUpdate, state, update } from "../model/state.js";
import { counted, noun, outerPlaceOf, word, written } from "../model/text.js";
import { derivativeAt, lastStep } from "../model/timeline.js";
import { bar, button, byId, card, labelledDerivative, make, redraw } from "./dom.js";
import { isDrawn } from "./overview.js";

const MOST_TILES = 100;
const whole = { name: "Overview", parts: boxes.filter((box) => box.members.length) };

// A weight belongs where it is first used, and a sample's error with that sample.
function homeOf(v) {
  const user = isLeaf(v) && uses[v].length ? edges.consumer[uses[v][0]] : v;
  return scopesAround(user).length
    ? scopesAround(user)
    : [values.origin[user]].filter((s) => s >= 0);
}

// A group's values by scope, and in runs if that leaves too many.
function partsOf({ members }) {
  if (!members.length) return [];
  const parts = [...byScope(members, homeOf)].flatMap(([scope, inner]) =>
    scope < 0
      ? inner.map((v) => ({ name: values.name[v], members: [v] }))
      : [{ name: scopes.name[scope], members: inner }],
  );
  if (parts.length <= MOST_TILES) return parts;
  const length = MOST_TILES ** Math.floor(Math.log(parts.length - 1) / Math.log(MOST_TILES) + 1e-9);
  return range(Math.ceil(parts.length / length)).map((i) => {
    const run = parts.slice(i * length, (i + 1) * length);
    return {
      name: `${run[0].name} … ${run.at(-1).name}`,
      members: run.flatMap((part) => part.members),
    };
  });
}

function largestIn({ members }) {
  const numbers = members.map((v) => derivativeAt(v, horizon()).number).filter((x) => x !== null);
  return numbers.length ? numbers.reduce((a, b) => (magnitude(b) > magnitude(a) ? b : a)) : null;
}

function tile(part, largest, scale) {
  const { name, members } = part;
  const size = bar(largest ?? 0, scale);
  if (members.length === 1) {
    const [v] = members;
    const place = name === values.name[v] ? outerPlaceOf(v) : name;
    return card(v, place, make("span.clipped", labelledDerivative(v)), size);
  }
  const alike = members.every((v) => values.kind[v] === values.kind[members[0]]);
  const kind = alike && isLeaf(members[0]) ? values.kind[members[0]] : "value";
  const figure =
    largest === null
      ? make("span.pending", "pending")
      : make("span.derivative", written(largest, 2));
  return button(
    `card.${kind}.${members.includes(currentValue()) ? "here" : ""}`,
    () => update({ opened: [...state.opened, part] }),
    make(
      "span",
      make("b", name),
      !name.includes(kind) && [" ", make("small", counted(members.length, kind))],
    ),
    make("span.clipped", make("small", `largest ${word} `), figure),
    size,
  );
}

function insideView(trail) {
  const group = trail.at(-1);
  group.parts ??= partsOf(group);
  const largest = group.parts.map(largestIn);
  const scale = Math.max(...largest.filter(Number.isFinite).map(Math.abs));
  const isBlank = !given.quiz && largest.length > 0 && largest.every((x) => x === null);
  const finish = button(
    "",
    () => goTo(lastStep, { selected: state.selected }),
    `Show all ${noun}s`,
  );
  const crumbs = trail
    .slice(0, -1)
    .map(({ name }, i) => [
      button("", () => update({ opened: state.opened.slice(0, i) }), name),
      " › ",
    ]);
  return [
    Object.assign(make("nav.buttons", crumbs, make("b", group.name), isBlank && finish), {
      ariaLabel: "Open boxes",
    }),
    make(
      "div.tiles",
      group.parts.map((part, i) => tile(part, largest[i], scale)),
    ),
    group === whole && make("p", make("small", given.whyUndrawn)),
  ];
}

let listed = null;

onUpdate(() => {
  const [map, inside, group] = [byId("map"), byId("inside"), state.opened.at(-1)];
  const hadFocus = byId("overview").contains(document.activeElement);
  inside.hidden = isDrawn && !group;
  map.hidden = !inside.hidden;
  if (state.tab === "overview" && !inside.hidden)
    redraw(inside, insideView([whole, ...state.opened]));
  if (group === listed) return;
  listed = group;
  byId("overview").scrollTop = 0;
  if (hadFocus) (inside.hidden ? byId("overview-tab") : inside).focus({ preventScroll: true });
});

// Go to a value by its name, or to the first NaN.
import { allValues, given, scopes, scopesAround, values } from "../model/graph.js";
import { browse, goTo } from "../model/state.js";
import { counted } from "../model/text.js";
import { firstNanAt } from "../model/timeline.js";
import { askWhy } from "./closeup.js";
import { byId } from "./dom.js";

// Spaces do not count, and a keyboard's signs stand for the page's.
const typed = (text) => text.replace(/\s/g, "").replaceAll("×", "*").replaceAll("−", "-");

// The best kind of match there is: a name, a place on the tape, a scope, or part of a name.
function matches(query) {
  const names = values.name.map(typed);
  const named = scopes.name.map((name) => typed(name) === query);
  const tests = [
    (v) => names[v] === query,
    (v) => `v${v}` === query,
    (v) => names[v].startsWith(`${query}#`),
    (v) => scopesAround(v).some((s) => named[s]),
    (v) => names[v].toLowerCase().includes(query.toLowerCase()),
  ];
  const best = tests.find((test) => allValues.some(test));
  return best ? allValues.filter(best) : [];
}

function search() {
  const query = byId("find").value.trim();
  if (!query) return;
  const found = matches(typed(query));
  const outcome = `${counted(found.length, "value")} found for “${query}”`;
  byId("found").textContent = outcome;
  if (found.length === 1) return askWhy(found[0]);
  browse(outcome, found);
  if (found.length) byId("inside").focus({ preventScroll: true });
}

const example = values.name[values.kind.indexOf("weight")];
byId("find").placeholder = example ? `Find, such as ${example}` : "Find a value";
byId("find").addEventListener("keydown", (event) => event.key === "Enter" && search());
byId("nan").hidden = firstNanAt === null;
byId("nan").onclick = () => goTo(firstNanAt, firstNanAt ? {} : { selected: given.nan });

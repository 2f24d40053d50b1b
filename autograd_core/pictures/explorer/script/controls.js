// The buttons and keys that move through the steps, the tabs, and the theme.
import { currentValue, goTo, isAsking, onUpdate, select, state, update } from "./model/state.js";
import { lastStep, nextStop, strides } from "./model/timeline.js";
import { askWhy } from "./views/closeup.js";
import { byId } from "./views/dom.js";

const PACE = 1200; // Milliseconds a step, in play.
let timer = null;

function move(direction) {
  if (direction > 0 && isAsking()) {
    select(null);
    byId("answer").focus();
  } else {
    goTo(nextStop(state.step, direction, strides[byId("stride").selectedIndex]));
  }
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function play() {
  if (timer) return pause();
  if (state.step === lastStep) goTo(0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => move(1), PACE);
}

const paused = (action) => () => {
  pause();
  action();
};
const [back, next] = [-1, 1].map((direction) => paused(() => move(direction)));

byId("back").onclick = back;
byId("next").onclick = next;
byId("play").onclick = play;
byId("slider").max = lastStep;
byId("slider").oninput = paused(() => goTo(byId("slider").valueAsNumber));
byId("stride").append(...strides.map(({ name }) => new Option(name)));

const tabs = [...document.querySelectorAll("[role=tab]")];
const panelOf = (tab) => tab.getAttribute("aria-controls");
for (const tab of tabs) {
  // A second click on Overview closes the open boxes.
  tab.onclick = () => update(state.tab === panelOf(tab) ? { opened: [] } : { tab: panelOf(tab) });
}

onUpdate(() => {
  if (state.step === lastStep || state.selected !== null || isAsking()) pause();
  byId("slider").value = state.step;
  byId("counter").textContent = [state.step, lastStep]
    .map((n) => n.toLocaleString("en"))
    .join(" / ");
  // A button that is truly disabled would drop the focus.
  byId("back").ariaDisabled = state.step === 0;
  byId("next").ariaDisabled = state.step === lastStep && !isAsking();
  for (const tab of tabs) {
    tab.ariaSelected = panelOf(tab) === state.tab;
    byId(panelOf(tab)).hidden = panelOf(tab) !== state.tab;
  }
});

// On a phone the parts do not all fit, so the one that a tap has changed is brought into view.
let before = { ...state };
onUpdate(() => {
  const moved =
    state.selected !== null && state.selected !== before.selected && state.tab !== "why";
  const listing = state.opened.length && state.opened !== before.opened;
  if (listing || moved) byId(listing ? "overview" : "centre").scrollIntoView({ block: "nearest" });
  before = { ...state };
});

const shortcuts = {
  ArrowLeft: back,
  ArrowRight: next,
  PageUp: back,
  PageDown: next,
  Home: paused(() => goTo(0)),
  End: paused(() => goTo(lastStep)),
  Escape: () =>
    update(state.selected === null ? { opened: state.opened.slice(0, -1) } : { selected: null }),
  " ": play,
  "/": () => byId("find").select(),
  w: () => askWhy(currentValue()),
};

// After a click, keys act on the steps. After Tab, the control that has the focus comes first.
let tabbing = false;

function actionFor({ key, target }) {
  if (target.matches("#find, #answer") && !key.startsWith("Page")) return undefined;
  if (target.matches(".node") && (key === "Enter" || (key === " " && tabbing)))
    return target.onclick;
  if (tabbing && key === " " && target.matches("button, select")) return undefined;
  const turn = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (tabbing && turn && tabs.includes(target)) {
    return () => tabs.at((tabs.indexOf(target) + turn) % tabs.length).focus();
  }
  return shortcuts[key];
}

addEventListener("pointerdown", () => (tabbing = false));
addEventListener("keydown", (event) => {
  tabbing ||= event.key === "Tab";
  const action = !(event.ctrlKey || event.altKey || event.metaKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

const darkSystem = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
}

darkSystem.onchange = () => setTheme(darkSystem.matches);
byId("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
setTheme(darkSystem.matches);

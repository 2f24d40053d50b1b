// The size of the derivatives in each layer, and whether they vanish or explode on their way.
import { largestFirst, magnitude } from "../model/causes.js";
import { given, range } from "../model/graph.js";
import { goTo, horizon, onUpdate, select, state } from "../model/state.js";
import { noun, written } from "../model/text.js";
import { derivativeAt, lastStep, reverse } from "../model/timeline.js";
import { button, byId, make, redraw } from "./dom.js";

const MOST_COLUMNS = 14;
const ALARMING = 100; // The factor, from end to end, that counts as vanishing or exploding.

const numberSoFar = (v) => derivativeAt(v, horizon()).number;

// The Euclidean length of the derivatives so far, or null if none has arrived.
function normOf(members) {
  const numbers = members.map(numberSoFar).filter((x) => x !== null);
  return numbers.length ? numbers.reduce((norm, x) => Math.hypot(norm, x), 0) : null;
}

function trendOf(layers) {
  const inOrder = reverse ? layers.toReversed() : layers;
  const passed = inOrder.slice(
    Math.max(
      0,
      inOrder.findIndex((layer) => layer.size !== 0),
    ),
  );
  const [first, last] = [passed[0], passed.at(-1)];
  const broken = passed.find((layer) => !Number.isFinite(layer.size));
  if (broken) return `The ${noun} becomes ${written(broken.size)} at ${broken.name}.`;
  if (last.size === 0)
    return `The ${noun} vanishes: it is 0 from ${passed[passed.findLastIndex((layer) => layer.size !== 0) + 1].name} on.`;
  if (passed.length < 2) return "There is one layer, so nothing to compare.";
  const ratio = last.size / first.size;
  const trend =
    ratio < 1 / ALARMING
      ? "vanishes"
      : ratio > ALARMING
        ? "explodes"
        : "neither vanishes nor explodes";
  const each =
    passed.length > 2 ? `, or by ${written(ratio ** (1 / (passed.length - 1)), 2)} a layer` : "";
  return `The ${noun} ${trend}: from ${first.name} to ${last.name} its size is multiplied by ${written(ratio, 2)}${each}.`;
}

function chartOf(layers) {
  const sizes = layers.flatMap((layer) => [layer.size, layer.weightSize]);
  const powers = sizes.filter((x) => x > 0 && x < Infinity).map(Math.log10);
  const [low, high] = [Math.min(...powers) - 1, Math.max(...powers)];
  const column = ({ name, outputs, weights, size, weightSize }) => {
    const series = [
      ["derivative", "outputs", size],
      ["of-weights", "weights", weightSize],
    ].filter(([, , x]) => x !== null);
    const bars = series.map(([colour, , x]) => {
      const element = make(`i.${Number.isFinite(x) ? colour : "nan"}`);
      const height = x === 0 ? 0 : Number.isFinite(x) ? (Math.log10(x) - low) / (high - low) : 1;
      element.style.height = `${100 * height}%`;
      return element;
    });
    const figures = series.map(([colour, what, x]) =>
      make(`span.${colour}`, make("span.unseen", ` ${what} `), written(x, 2), " "),
    );
    const open = () =>
      select(
        largestFirst(reverse && weights.length ? weights : outputs, (v) =>
          magnitude(numberSoFar(v)),
        )[0],
      );
    return button(
      "column",
      open,
      make("span.bars", bars),
      make("span.clipped", name),
      make("span.figures", figures.length ? figures : "pending"),
    );
  };
  return make("div.chart", layers.map(column));
}

function layersView() {
  if (!given.layers.length) return make("p", "This graph has no operations.");
  const layers = given.layers.map((layer) => ({
    ...layer,
    size: normOf(layer.outputs),
    weightSize: reverse ? normOf(layer.weights) : null,
  }));
  const count = Math.min(layers.length, MOST_COLUMNS);
  const shown = range(count).map(
    (i) => layers[Math.round((i * (layers.length - 1)) / (count - 1 || 1))],
  );
  const unfinished = [
    `These are the ${noun}s so far. `,
    button("primary", () => goTo(lastStep), "Run to the end"),
  ];
  return [
    make("p", horizon() === lastStep ? trendOf(layers) : unfinished),
    chartOf(shown),
    make(
      "small",
      `The norm of the ${noun}s of each layer's `,
      make("b.derivative", "outputs"),
      reverse && [" and ", make("b.of-weights", "weights")],
      `, on a log scale${count < layers.length ? `, for ${count} of ${layers.length} layers` : ""}. Click a layer to go to its largest.`,
    ),
  ];
}

onUpdate(() => state.tab === "layers" && redraw(byId("layers"), layersView()));

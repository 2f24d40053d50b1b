// Pan and zoom a picture within its stage. The plain wheel is left to scroll the page.

// The size of the picture's type at first, in rem. It is shown whole, unless that is too small.
const [SMALLEST, LEGIBLE, LARGEST] = [0.45, 0.7, 1.1];
const TYPE = 12; // That type, in the picture's own units.

export function camera(stage, svg) {
  const { width, height } = svg.viewBox.baseVal;
  const pointers = new Map();
  let [scale, zoomed, travelled] = [1, false, 0];

  const fitting = () => Math.min(stage.clientWidth / width, stage.clientHeight / height);
  const middleOf = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

  function setScale(wanted) {
    scale = wanted;
    Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
  }

  // Keeps the point under `about` where it is.
  function zoom(by, about = middleOf(stage.getBoundingClientRect())) {
    const before = svg.getBoundingClientRect();
    setScale(Math.max(Math.min(fitting(), 1) / 2, Math.min(scale * by, 12)));
    const after = svg.getBoundingClientRect();
    const ratio = after.width / before.width;
    stage.scrollBy(
      after.x + (about.x - before.x) * ratio - about.x,
      after.y + (about.y - before.y) * ratio - about.y,
    );
    zoomed = true;
  }

  function show(element) {
    if (!stage.clientWidth) return;
    const unit = parseFloat(getComputedStyle(document.documentElement).fontSize) / TYPE;
    if (!zoomed)
      setScale(fitting() < SMALLEST * unit ? LEGIBLE * unit : Math.min(fitting(), LARGEST * unit));
    const [box, frame] = [element, stage].map((x) => x.getBoundingClientRect());
    const [from, to] = [box, frame].map(middleOf);
    const strays = (a, b, size) => (Math.abs(a - b) > (frame[size] - box[size]) / 2.5 ? a - b : 0);
    stage.scrollBy(strays(from.x, to.x, "width"), strays(from.y, to.y, "height"));
  }

  stage.onpointerdown = ({ pointerId, x, y, isPrimary }) => {
    if (isPrimary) pointers.clear();
    pointers.set(pointerId, { x, y });
    travelled = 0;
  };
  stage.onpointermove = ({ pointerId, x, y, buttons }) => {
    const from = pointers.get(pointerId);
    if (!from || !buttons) return;
    const other = [...pointers.values()].find((pointer) => pointer !== from);
    const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    if (other) zoom(apart({ x, y }, other) / apart(from, other) || 1, other);
    else stage.scrollBy(from.x - x, from.y - y);
    travelled += apart({ x, y }, from);
    pointers.set(pointerId, { x, y });
  };
  stage.onpointerup = stage.onpointercancel = ({ pointerId }) => void pointers.delete(pointerId);
  // Two fingers that move up or down would otherwise start the page scrolling.
  stage.addEventListener(
    "touchmove",
    (event) => event.touches.length > 1 && event.preventDefault(),
  );
  // The end of a drag is no click.
  stage.addEventListener(
    "click",
    (event) => event.detail && travelled > 6 && event.stopPropagation(),
    true,
  );
  stage.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 300), event);
  };
  return { show, zoom, fit: () => zoom(fitting() / scale) };
}

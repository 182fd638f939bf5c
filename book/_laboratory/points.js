// The data points: buttons laid over the large chart, for a mouse, a finger or the keyboard.

import { rounded } from "./address.js";
import { followDrags } from "./drags.js";
import { clamp, short } from "./svg.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const KEY_STEP = 0.05; // with Shift, a fifth of it

/** Wire the editor up, and return the function that draws it. */
export function editPoints({ plot, add, remove }, limits, onChange) {
  const layer = plot.querySelector(".lab-points");
  let [points, view, chosen] = [[], null, 0];

  const within = ([input, target]) => [
    rounded(clamp(input, -limits.input, limits.input)),
    rounded(clamp(target, view.low, view.high)),
  ];

  function under(event, [right, down] = [0, 0]) {
    const { left, top } = plot.getBoundingClientRect();
    return [view.x.invert(event.clientX - left - right), view.y.invert(event.clientY - top - down)];
  }

  function move(index, place) {
    const point = within(place);
    if (point.join() !== points[index].join()) onChange(points.with(index, point));
  }

  function insert(place) {
    if (points.length === limits.points) return;
    chosen = points.length;
    onChange([...points, within(place)]);
    layer.lastChild.focus({ preventScroll: true });
  }

  function drop() {
    onChange(points.toSpliced(chosen, 1));
    (layer.children[chosen] ?? add).focus({ preventScroll: true });
  }

  function handle(index) {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    let grip = null; // where the pointer holds the point, so that it does not jump
    button.textContent = index + 1;
    button.onfocus = () => {
      chosen = index;
      draw(points, view);
    };
    button.onpointerdown = (event) => {
      const { x, y, width, height } = button.getBoundingClientRect();
      grip = [event.clientX - x - width / 2, event.clientY - y - height / 2];
      button.focus({ preventScroll: true });
    };
    followDrags(button, (event) => move(index, under(event, grip)));
    button.onkeydown = (event) => {
      const step = event.shiftKey ? KEY_STEP / 5 : KEY_STEP;
      const arrow = ARROWS[event.key];
      if (arrow) move(index, points[index].map((value, axis) => value + step * arrow[axis]));
      else if (["Delete", "Backspace"].includes(event.key)) drop();
      else return;
      event.preventDefault();
    };
    return button;
  }

  function draw(newPoints, newView) {
    [points, view] = [newPoints, newView];
    chosen = clamp(chosen, 0, Math.max(points.length - 1, 0));
    while (layer.children.length > points.length) layer.lastChild.remove();
    points.forEach(([input, target], index) => {
      const button = layer.children[index] ?? layer.appendChild(handle(index));
      button.style.translate = `${view.x(input)}px ${view.y(target)}px`;
      button.title = `Point ${index + 1}: input ${short(input)}, target ${short(target)}`;
      button.setAttribute("aria-label", button.title);
      button.classList.toggle("chosen", index === chosen);
    });
    add.disabled = points.length === limits.points;
    add.textContent = add.disabled ? `At most ${limits.points}` : "Add a point";
    remove.disabled = !points.length;
    remove.textContent = points.length ? `Remove point ${chosen + 1}` : "Remove point";
  }

  // A drag that is let go beside its point is a click on the chart, in some browsers.
  let pressedPoint = false;
  plot.onpointerdown = (event) => {
    pressedPoint = event.target.matches("button");
  };
  plot.onclick = (event) => {
    if (!pressedPoint && !event.target.matches("button")) insert(under(event));
  };
  add.onclick = () => insert([widestGap(points, limits.input), 0]);
  remove.onclick = drop;
  return draw;
}

/** Return the middle of the longest stretch of inputs that has no point. */
function widestGap(points, limit) {
  const inputs = [-limit, ...points.map(([input]) => input), limit].sort((a, b) => a - b);
  const gaps = inputs.slice(1).map((input, k) => input - inputs[k]);
  const widest = gaps.indexOf(Math.max(...gaps));
  return inputs[widest] + gaps[widest] / 2;
}

// The controls of time: the slider, playing, stepping from event to event, and the error's chart.

import { shareOf, timeAt } from "./clock.js";
import { followDrags } from "./drags.js";
import { timeUnder } from "./errors.js";
import { short } from "./svg.js";

const PLAY_MILLISECONDS = 9000; // from 0 to ∞

/** Wire the controls up. Return a function that draws them, and one that stops the play. */
export function controlTime({ slider, play, earlier, later, chart }, onChange) {
  let [time, course, request] = [Infinity, null, null];

  function stop() {
    cancelAnimationFrame(request);
    request = null;
    play.setAttribute("aria-label", "Play");
  }

  function run() {
    let share = time < Infinity ? shareOf(time, course.span) : 0;
    let before = null;
    function advance(now) {
      share += (now - (before ?? now)) / PLAY_MILLISECONDS;
      before = now;
      if (share < 1 && course) request = requestAnimationFrame(advance);
      else stop();
      if (course) onChange(timeAt(share, course.span));
    }
    play.setAttribute("aria-label", "Pause");
    request = requestAnimationFrame(advance);
  }

  function jump(to) {
    stop();
    onChange(to);
  }

  function draw(newTime, newCourse) {
    [time, course] = [newTime, newCourse];
    for (const control of [slider, play, earlier, later]) control.disabled = !course;
    slider.value = slider.max * (course ? shareOf(time, course.span) : 1);
    slider.setAttribute("aria-valuetext", short(time));
  }

  play.onclick = () => (request === null ? run() : stop());
  earlier.onclick = () => jump(course.events.findLast((event) => event < time) ?? 0);
  later.onclick = () => jump(course.events.find((event) => event > time) ?? Infinity);
  slider.oninput = () => jump(timeAt(slider.value / slider.max, course.span));
  chart.onclick = (event) => {
    if (course) jump(timeUnder(event, chart, course.span));
  };
  followDrags(chart, chart.onclick, { sideways: true });
  return { draw, stop };
}

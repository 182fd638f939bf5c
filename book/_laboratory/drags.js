// Tell a drag on the panel from a scroll of the page, and keep the browser out of the drag.

const TREMOR = 6; // pixels that a finger may stray before its direction counts

/**
 * Call `onDrag` as a pointer that was pressed on the element moves.
 * With `sideways`, a finger that sets off up or down scrolls the page, and two fingers zoom it.
 */
export function followDrags(element, onDrag, { sideways = false } = {}) {
  let [press, dragging] = [null, false];
  element.addEventListener("pointerdown", (event) => {
    [press, dragging] = [event, !sideways || event.pointerType === "mouse"];
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    const [right, down] = [event.clientX - press.clientX, event.clientY - press.clientY];
    dragging ||= press.isPrimary && Math.abs(right) > Math.max(Math.abs(down), TREMOR);
    if (dragging) onDrag(event);
  });
  // Chromium flings after a quick drag, whatever `touch-action` says, and drops the next tap.
  const stopFling = (event) => {
    if (dragging && event.cancelable) event.preventDefault();
  };
  element.addEventListener("touchmove", stopFling, { passive: false });
}

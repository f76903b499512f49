// Zoom and pan of an element's children, by wheel, drag and pinch. They are laid out at the zoomed
// size and not transformed, so that lines and captions keep theirs.
function zoomable(stage, onZoom) {
  const MOST = 64;
  const pointers = new Map();
  let zoom = 1;
  let corner = [0, 0]; // the top left of what shows, as a fraction of the image

  // Put a point of the image at a place on the stage. Both are fractions.
  function place(point, at, wanted) {
    const before = zoom;
    zoom = Math.min(Math.max(wanted, 1), MOST);
    corner = point.map((p, axis) => Math.min(Math.max(p - at[axis] / zoom, 0), 1 - 1 / zoom));
    stage.style.setProperty("--zoom", zoom);
    corner.forEach((value, axis) => stage.style.setProperty(`--${"xy"[axis]}`, value));
    stage.classList.toggle("zoomed", zoom > 1);
    if (zoom !== before) onZoom();
  }

  const pointAt = (at) => at.map((share, axis) => corner[axis] + share / zoom);
  const scale = (factor, at = [0.5, 0.5]) => place(pointAt(at), at, zoom * factor);

  function onStage({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  function grip() {
    const [a, b = a] = [...pointers.values()];
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    return { at: onStage(middle), span: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1 };
  }

  stage.addEventListener("wheel", (event) => {
    if (zoom === 1 && event.deltaY >= 0) return; // the page scrolls
    event.preventDefault();
    scale(2 ** (-event.deltaY / (event.deltaMode ? 9 : event.ctrlKey ? 60 : 300)), onStage(event));
  }, { passive: false });
  stage.ondblclick = (event) => scale(zoom > 1 ? 0 : 4, onStage(event));
  stage.ondragstart = () => false;
  stage.onpointerdown = (event) => pointers.set(event.pointerId, event);
  addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip();
    pointers.set(event.pointerId, event);
    const { at, span } = grip();
    place(pointAt(before.at), at, (zoom * span) / before.span);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, (event) => pointers.delete(event.pointerId));
  }

  return {
    scale,
    pan: (across, down) => place(pointAt([across / 5, down / 5]), [0, 0], zoom),
    // A box, in fractions of the image, with room around it.
    goTo: ([x, y, w, h]) => place([x + w / 2, y + h / 2], [0.5, 0.5], Math.min(0.4 / Math.max(w, h), 16)),
  };
}

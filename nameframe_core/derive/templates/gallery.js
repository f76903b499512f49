// The gallery: one frame with its layers, the things in it, and strips of frames to choose from.
(() => {
  const byId = (id) => document.getElementById(id);
  const { classes, views, strips, rules } = JSON.parse(byId("gallery-data").textContent);
  const REJECTED = [255, 255, 255];
  const MOST_CAPTIONS = 40;
  const PICTURES = ["depth", "normals", "flow"]; // each takes the place of the image
  // Corners are numbered so that those of one edge differ in one bit.
  const EDGES = [...Array(8).keys()].flatMap((a) =>
    [1, 2, 4].filter((bit) => !(a & bit)).map((bit) => [a, a | bit]));
  const layers = Object.fromEntries(
    [...document.querySelectorAll("#layers input")].map((input) => [input.name, input]));
  const slides = [];
  let current = null;
  let picked = null; // the id of the thing that was chosen
  const zoom = zoomable(byId("stage"), () => current && drawMarks(current.view));

  const isOn = (name) => layers[name].checked;
  const chosen = () => byId("class").value;
  const colorOf = (thing) => (thing.rule ? REJECTED : classes[thing.class].color);
  const isOfClass = (thing) => chosen() === "" || thing.class === Number(chosen());
  const isShown = (thing) => isOfClass(thing) && (!thing.rule || isOn("rejected"));
  const inWords = (thing) => (thing.rule ? `${thing.rule}: ${rules[thing.rule]}` : "");
  const offered = () => slides.filter((slide) => !slide.button.hidden);

  function add(parent, tag, attributes = {}, words = "") {
    const node = document.createElementNS(parent.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = words;
    return parent.appendChild(node);
  }

  function drawMarks(view) {
    const marks = byId("marks");
    const [width, height] = view.size;
    const pixel = width / (marks.getBoundingClientRect().width || width);
    const shown = view.things.filter(isShown).length;
    const manyRejected = view.things.filter((thing) => thing.rule).length > 3;
    marks.replaceChildren();
    marks.setAttribute("viewBox", `0 0 ${width} ${height}`);
    view.things.forEach((thing, number) => {
      if (!isShown(thing) || !thing.box[2]) return;
      const color = `rgb(${colorOf(thing)})`;
      const group = add(marks, "g", { color, "data-thing": number, class: thing.id === picked ? "picked" : "" });
      const line = (kind, [x1, y1], [x2, y2]) => add(group, "line", { class: kind, x1, y1, x2, y2 });
      const [x, y, w, h] = thing.box;
      if (thing.corners && isOn("solids")) {
        for (const edge of thing.curves || EDGES.map((ends) => ends.map((n) => thing.corners[n]))) {
          edge.slice(1).forEach((end, n) => edge[n] && end && line("solid", edge[n], end));
        }
      }
      if (thing.rule || isOn("boxes")) {
        const words = thing.rule || classes[thing.class].name;
        const box = add(group, "rect", { class: thing.rule ? "rejected" : "box", x, y, width: w, height: h });
        add(box, "title", {}, `${classes[thing.class].name} ${thing.id} ${inWords(thing)}`.trim());
        const caption = add(group, "text", {
          y: Math.max(y - 4 * pixel, 12 * pixel),
          "font-size": 12 * pixel,
          "stroke-width": 3 * pixel,
          class: shown > MOST_CAPTIONS || ((!thing.rule || manyRejected) && w < 18 * pixel) ? "quiet" : "",
        }, words);
        caption.setAttribute("x", Math.max(0, Math.min(x, width - 7 * pixel * words.length)));
      }
      if (thing.keypoints && isOn("keypoints")) {
        const point = (place) => thing.keypoints.slice(3 * place, 3 * place + 3);
        for (const [a, b] of classes[thing.class].skeleton) {
          if (point(a)[2] && point(b)[2]) line("limb", point(a), point(b));
        }
        const r = Math.min(3 * pixel, Math.max(w, h) / 30 + pixel / 2);
        for (let place = 0; 3 * place < thing.keypoints.length; place++) {
          const [cx, cy, state] = point(place);
          if (state) add(group, "circle", { class: state === 2 ? "seen" : "covered", cx, cy, r });
        }
      }
    });
  }

  // `owners` is an image in which each pixel's colour is its thing's number, from 1.
  function drawMasks(view) {
    const canvas = byId("masks");
    const source = byId("owners");
    canvas.hidden = true;
    if (!isOn("masks")) return;
    source.onload = () => {
      canvas.width = source.naturalWidth;
      canvas.height = source.naturalHeight;
      const context = canvas.getContext("2d", { willReadFrequently: true });
      context.drawImage(source, 0, 0);
      const image = context.getImageData(0, 0, canvas.width, canvas.height);
      const { data } = image;
      const paints = current.view.things.map((thing) => isShown(thing) && [...colorOf(thing), 140]);
      const clear = [0, 0, 0, 0];
      for (let at = 0; at < data.length; at += 4) {
        data.set(paints[((data[at] << 16) | (data[at + 1] << 8) | data[at + 2]) - 1] || clear, at);
      }
      context.putImageData(image, 0, 0);
      canvas.hidden = !isOn("masks");
    };
    source.src = view.owners;
  }

  function listThings(view) {
    const list = byId("things");
    list.replaceChildren();
    view.things.forEach((thing, number) => {
      if (!isShown(thing)) return;
      const row = add(list, "tr", { tabindex: 0, "aria-current": thing.id === picked });
      const name = add(row, "td");
      add(name, "span", { class: "swatch", style: `background: rgb(${classes[thing.class].color})` });
      name.append(classes[thing.class].name, " ");
      add(name, "span", { class: "soft" }, thing.id);
      if (thing.rule) add(name, "div", { class: "warning" }, inWords(thing));
      add(row, "td", { class: "number" }, `${thing.box[2]} × ${thing.box[3]}`);
      const hidden = thing.occlusion === undefined ? "" : `${Math.round(100 * thing.occlusion)}%`;
      add(row, "td", { class: "number" }, hidden);
      const light = (on) => () =>
        byId("marks").querySelector(`[data-thing="${number}"]`)?.classList.toggle("lit", on);
      row.onpointerenter = light(true);
      row.onpointerleave = light(false);
      row.onclick = () => pick(thing.id);
      row.onkeydown = (event) => event.key === "Enter" && pick(thing.id);
    });
  }

  function pick(id) {
    const { things, size } = current.view;
    const thing = things.find((each) => each.id === id);
    picked = id;
    if (thing) zoom.goTo(thing.box.map((value, n) => value / size[n % 2]));
    drawMarks(current.view);
    things.filter(isShown).forEach((each, n) => byId("things").rows[n].setAttribute("aria-current", each === thing));
    byId("stage").scrollIntoView({ block: "nearest" });
  }

  // The address holds what is shown, so that a reload or a shared link shows the same.
  function remember() {
    const on = Object.keys(layers).filter(isOn).join(" ");
    const state = { frame: current?.view.name ?? "", layers: on, class: classes[chosen()]?.name ?? "" };
    try {
      history.replaceState(null, "", `?${new URLSearchParams(state)}${location.hash}`);
    } catch {} // a sandboxed frame has no address to change
  }

  function setClass(name) {
    const number = classes.findIndex((each) => each.name === name);
    byId("class").value = number < 0 ? "" : number;
    for (const kind of ["input", "change"]) byId("class").dispatchEvent(new Event(kind));
  }

  const slideOf = (name) => slides.find((slide) => slide.view.name === name);

  function show(slide) {
    current?.button.removeAttribute("aria-current");
    // In a sequence the zoom stays, so that one place can be watched.
    if (slide !== current && !(slide?.strip === current?.strip && slide.strip.isSequence)) zoom.scale(0);
    if (slide?.view !== current?.view) picked = null;
    current = slide;
    remember();
    byId("viewer").hidden = !slide;
    byId("no-frame").hidden = Boolean(slide);
    if (!slide) return;
    const { view, button, note, strip } = slide;
    const picture = PICTURES.find((name) => isOn(name) && view[name]);
    button.setAttribute("aria-current", "true");
    byId("stage").style.setProperty("--shape", view.size[0] / view.size[1]);
    Object.assign(byId("image"), { src: view[picture || "image"], alt: view.name });
    byId("frame").textContent = view.name;
    const range = {
      depth: `depth ${view.depthRange?.[0]} m (bright) to ${view.depthRange?.[1]} m`,
      normals: "normals: red is right, green down and blue away",
      flow: `flow: red is right, full colour ${view.flowRange} px, and dim becomes hidden`,
    }[picture];
    byId("facts").textContent = [strip.title, note, ...view.facts, range].filter(Boolean).join(" · ");
    drawMarks(view);
    drawMasks(view);
    listThings(view);
  }

  function step(by) {
    const list = offered();
    show(list[(list.indexOf(current) + by + list.length) % list.length]);
  }

  function filter() {
    for (const { button, view } of slides) {
      button.hidden = chosen() !== "" && !view.things.some(isOfClass);
    }
    for (const strip of strips) strip.node.hidden = !offered().some((slide) => slide.strip === strip);
    show(current && !current.button.hidden ? current : offered()[0]);
  }

  for (const strip of strips) {
    strip.node = add(byId("strips"), "section");
    add(strip.node, "h3", {}, strip.title);
    const row = add(strip.node, "div", { class: "strip" });
    for (const [number, note] of strip.slides) {
      const view = views[number];
      const button = add(row, "button", { type: "button", title: view.name });
      add(button, "img", { src: view.image, alt: view.name });
      if (note) add(button, "span", {}, note);
      const slide = { view, button, note, strip };
      button.onclick = () => {
        show(slide);
        byId("viewer").scrollIntoView({ block: "nearest" });
      };
      slides.push(slide);
    }
  }

  const asked = new URLSearchParams(location.search);
  const has = (key) => views.some((view) => view.things.some((thing) => thing[key]));
  const present = {
    boxes: has("box"),
    masks: has("box"),
    keypoints: has("keypoints"),
    solids: has("corners"),
    ...Object.fromEntries(PICTURES.map((name) => [name, views.some((view) => view[name])])),
    rejected: has("rule"),
  };
  for (const [name, input] of Object.entries(layers)) {
    if (asked.has("layers")) input.checked = asked.get("layers").split(" ").includes(name);
    if (!present[name]) {
      Object.assign(input, { checked: false, disabled: true });
      input.parentNode.title = "No frame that is shown has this.";
    }
    input.onchange = () => {
      for (const other of PICTURES.includes(name) ? PICTURES : []) {
        if (other !== name) layers[other].checked = false;
      }
      show(current);
    };
  }
  for (const select of document.querySelectorAll("select.filter")) select.addEventListener("change", filter);
  byId("previous").onclick = () => step(-1);
  byId("next").onclick = () => step(1);
  byId("zoom-in").onclick = () => zoom.scale(2);
  byId("zoom-out").onclick = () => zoom.scale(0.5);
  for (const link of document.querySelectorAll("a[data-frame]")) {
    link.onclick = () => {
      setClass(null);
      zoom.scale(0);
      show(slideOf(link.dataset.frame));
      if (link.dataset.actor) pick(link.dataset.actor);
    };
  }
  addEventListener("resize", () => current && drawMarks(current.view));
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0, Escape: 0 }[event.key];
    const layer = Object.values(layers).find((input) => input.dataset.key === event.key.toLowerCase());
    if (way && event.shiftKey) zoom.pan(...way);
    else if (way?.[0]) step(way[0]);
    else if (factor !== undefined) zoom.scale(factor);
    else if (layer) layer.click();
    else return;
    event.preventDefault(); // or a select that has the focus would take the key too
  });
  current = slideOf(asked.get("frame"));
  filter();
  // The charts follow the filter too, and their script comes after this one.
  if (asked.get("class")) addEventListener("DOMContentLoaded", () => setClass(asked.get("class")));
})();

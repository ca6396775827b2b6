
// The notebook's widget. The kernel draws each section; this puts them in place and sends gestures.

const MOVE_MILLISECONDS = 40;

// Of the calls that come in quick succession, the first and the last go through.
function throttled(send) {
  let timer = null, waiting = null;
  const rest = () => {
    timer = null;
    if (waiting) call(...waiting);
  };
  function call(...values) {
    waiting = timer === null ? null : values;
    if (timer !== null) return;
    send(...values);
    timer = setTimeout(rest, MOVE_MILLISECONDS);
  }
  call.forget = () => (waiting = null);
  return call;
}

// Replaces a section, and keeps the place that the user has scrolled to and the keyboard's focus.
function redraw(section, html) {
  const { scrollTop = 0, scrollLeft = 0 } = section.querySelector(".qs-scroll") ?? {};
  const controls = () => [...section.querySelectorAll("button, input, select, [tabindex]")];
  const focused = controls().indexOf(section.getRootNode().activeElement);
  section.innerHTML = html;
  if (focused >= 0) {
    const again = controls()[focused];
    (again && !again.disabled ? again : section.closest(".qs")).focus({ preventScroll: true });
  }
  return () => section.querySelector(".qs-scroll")?.scrollTo(scrollLeft, scrollTop);
}

// The handle follows the pointer here at once; the preview follows from the kernel.
function linkRange(section, send, drawAgain) {
  const move = throttled(send);
  let end = null, last = null;

  function finish() {
    move.forget();
    if (last) {
      send("drag", last);
      send("drop");
    }
    end = last = null;
  }

  on(section, "pointerdown", ".qs-handle", (handle, event) => {
    if (event.button !== 0) return;
    end = Number(handle.dataset.end);
    section.setPointerCapture(event.pointerId);
  });
  section.addEventListener("pointermove", (event) => {
    if (end === null) return;
    const box = section.querySelector(".qs-histogram").getBoundingClientRect();
    last = { end, at: clamp((100 * (event.clientX - box.left)) / box.width, 0, 100) };
    section.querySelector(".qs-range").style.setProperty(`--end${end}`, `${last.at}%`);
    move("drag", last);
  });
  section.addEventListener("lostpointercapture", () => {
    finish();
    drawAgain();
  });
  on(section, "keydown", ".qs-handle", (handle, event) => {
    const step = { ArrowLeft: -2, ArrowRight: 2 }[event.key];
    if (!step) return;
    event.preventDefault();
    event.stopPropagation();
    const at = clamp(Number(handle.getAttribute("aria-valuenow")) + step, 0, 100);
    last = { end: Number(handle.dataset.end), at };
    finish();
  });
  return () => end !== null;
}

function linkKeys(root, send) {
  function stepRow(step) {
    const parts = [...root.querySelectorAll("button[data-pair], tr[data-pair]:not([hidden])")];
    const next = parts[parts.findLastIndex((part) => part.matches(".qs-selected")) + step];
    if (next) send("select", next.dataset.pair);
  }

  const keys = {
    ArrowUp: () => stepRow(-1),
    ArrowDown: () => stepRow(1),
    ArrowLeft: () => send("step-channel", -1),
    ArrowRight: () => send("step-channel", 1),
    PageUp: () => send("step-image", -1),
    PageDown: () => send("step-image", 1),
  };
  root.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.target.matches("input, select, .qs-handle")) return;
    event.preventDefault();
    event.stopPropagation();
    keys[event.key]();
  });
}

function render({ model, el }) {
  const root = document.createElement("div");
  root.className = "qs qs-widget tex2jax_ignore mathjax_ignore";
  root.tabIndex = 0;
  root.innerHTML = model.get("frame");
  el.append(root);

  const send = (gesture, value) => model.send({ gesture, value });
  const section = (name) => root.querySelector(`[data-section="${name}"]`);
  const hover = throttled(send);
  const arrange = linkTables(root);
  const fit = linkPanes(root, (place) => hover("hover", place));
  const isDragging = linkRange(section("histogram"), send, () => draw("histogram"));
  let size = "", isTyping = false;

  function draw(name) {
    if ((name === "histogram" && isDragging()) || (name === "controls" && isTyping)) return;
    const scrollBack = redraw(section(name), model.get(name));
    if (name === "table") arrange();
    scrollBack();
    if (["strip", "network", "table"].includes(name)) markPair(section(name), model.get("selected"));
    if (name !== "pictures") return;
    const { height, width } = section(name).querySelector(".qs-panes").dataset;
    if (size !== (size = `${height} ${width}`)) fit(section(name));
  }

  on(root, "click", "[data-pair]", (part) => send("select", part.dataset.pair));
  on(root, "click", "button[data-do]", (button) => send(button.dataset.do, button.value));
  on(root, "input", "[data-do]", (field) => {
    send(field.dataset.do, field.type === "checkbox" ? field.checked : field.value);
  });
  // An answer from the kernel must not wipe out a channel that is half typed.
  for (const type of ["input", "change", "focusout"]) {
    on(root, type, "[data-do=channel]", () => (isTyping = type === "input"));
  }
  linkKeys(root, send);
  model.on("change:selected", () => markPair(root, model.get("selected")));
  for (const { dataset } of root.querySelectorAll("[data-section]")) {
    model.on(`change:${dataset.section}`, () => draw(dataset.section));
    draw(dataset.section);
  }
}

export default { render };

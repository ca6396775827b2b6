// Behaviour that the report and the notebook's widget share. Every figure comes from Python.
// Listeners sit on the root, so the parts beneath it can be drawn again at any time.

const MOST_ZOOM = 64;

function on(root, type, selector, handle, options) {
  root.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target && root.contains(target)) handle(target, event);
  }, options);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// Sorts and filters the tables. The function returned does so again for one drawn afresh.
function linkTables(root) {
  let sorted = null;

  function sort(heading, direction) {
    const body = heading.closest("table").tBodies[0];
    const rows = new Map([...body.rows].map((row) => [row.dataset.order, row]));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction);
    body.append(...heading.dataset[direction].split(",").flatMap((order) => rows.get(order) ?? []));
    sorted = { title: heading.textContent, direction };
  }

  function filter() {
    const words = root.querySelector(".qs-filter").value.toLowerCase().split(/\s+/);
    for (const row of root.querySelectorAll("tr[data-words]")) {
      const about = row.dataset.words.toLowerCase();
      row.hidden = !words.every((word) => about.includes(word));
    }
  }

  on(root, "click", "th[data-ascending]", (heading) => {
    sort(heading, heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending");
  });
  on(root, "input", ".qs-filter", filter);
  return () => {
    const headings = [...root.querySelectorAll("th[data-ascending]")];
    const heading = headings.find((each) => each.textContent === sorted?.title);
    if (heading) sort(heading, sorted.direction);
    filter();
  };
}

// Marks a pair wherever it appears, and brings its row into view without moving the page.
function markPair(root, key) {
  for (const part of root.querySelectorAll("[data-pair]")) {
    const chosen = part.dataset.pair === key;
    part.classList.toggle("qs-selected", chosen);
    const box = chosen && part.closest(".qs-scroll");
    if (!box) continue;
    const row = part.getBoundingClientRect(), frame = box.getBoundingClientRect();
    if (row.top < frame.top + row.height || row.bottom > frame.bottom - row.height) {
      box.scrollTop += row.top - frame.top - frame.height / 2;
    }
  }
}

// One cursor, pan and zoom for three panes. They are kept as styles on the element around them,
// which outlives the pictures. `point` hears of the element under the cursor, or of null.
function linkPanes(root, point = () => {}) {
  const views = new WeakMap();
  const holder = (well) => well.closest(".qs-panes").parentNode;
  const viewOf = (well) => views.get(holder(well)) ?? { zoom: 1, x: 0, y: 0 };

  function show(around, zoom, x, y) {
    const view = { zoom, x: clamp(x, 1 - zoom, 0), y: clamp(y, 1 - zoom, 0) };
    views.set(around, view);
    for (const [name, value] of Object.entries(view)) around.style.setProperty(`--${name}`, value);
  }

  function shares(element, event) {
    const box = element.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }

  function zoomAt(well, event, factor) {
    const [across, down] = shares(well, event), view = viewOf(well);
    const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM), grown = zoom / view.zoom;
    show(holder(well), zoom, across - (across - view.x) * grown, down - (down - view.y) * grown);
  }

  on(root, "pointermove", ".qs-well", (well, event) => {
    if (event.buttons === 1) {
      const { zoom, x, y } = viewOf(well);
      const across = event.movementX / well.clientWidth, down = event.movementY / well.clientHeight;
      show(holder(well), zoom, x + across, y + down);
    }
    const { height, width } = well.closest(".qs-panes").dataset;
    const [across, down] = shares(well.firstElementChild, event);
    const x = clamp(Math.floor(across * width), 0, width - 1);
    const y = clamp(Math.floor(down * height), 0, height - 1);
    const cell = { left: x / width, top: y / height, wide: 1 / width, high: 1 / height, cursor: 1 };
    for (const [name, value] of Object.entries(cell)) {
      holder(well).style.setProperty(`--${name}`, value);
    }
    point({ y, x });
  });
  on(root, "pointerout", ".qs-well", (well) => {
    holder(well).style.setProperty("--cursor", 0);
    point(null);
  });
  // The plain wheel goes on scrolling the page. A pinch on a touchpad also counts as Ctrl.
  on(root, "wheel", ".qs-well", (well, event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomAt(well, event, Math.exp(-clamp(event.deltaY, -50, 50) / 150));
  }, { passive: false });
  on(root, "dblclick", ".qs-well", (well, event) => {
    zoomAt(well, event, viewOf(well).zoom > 1 ? 0 : 4);
  });
  return (around) => show(around, 1, 0, 0);
}

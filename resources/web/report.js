
// The report is whole without this script, which adds sorting, filtering and zooming.

const page = document.body;
linkTables(page);
linkPanes(page);
page.querySelector(".qs-filter").hidden = false;
on(page, "click", "rect[data-pair]", (place) => {
  const filter = page.querySelector(".qs-filter");
  filter.value = "";
  filter.dispatchEvent(new Event("input", { bubbles: true }));
  page.querySelector("#table").scrollIntoView();
  markPair(page, place.dataset.pair);
});
on(page, "click", "tr[data-pair]", (row) => markPair(page, row.dataset.pair));

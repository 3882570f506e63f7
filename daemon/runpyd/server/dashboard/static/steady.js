// Keeps a click from landing on a question other than the one that the person saw: buttons work only
// once their question has stayed the same, and in the same place, for a moment.

const STEADY_MS = 700;
let sightings = new Map();

// Call after each drawing. `scrolled`: it made the page so much shorter that everything slid.
export function watch(scrolled = false) {
  const before = scrolled ? new Map() : sightings;
  sightings = new Map();
  for (const element of document.querySelectorAll("[data-steady]")) {
    const { left, top } = element.getBoundingClientRect();
    const place = [left + scrollX, top + scrollY, innerWidth].map(Math.round);
    const look = `${element.dataset.steady} ${place} ${document.visibilityState}`;
    const same = before.get(element)?.look === look;
    const sighting = same ? before.get(element) : { look, steady: false };
    sightings.set(element, sighting);
    if (!same) setTimeout(settle, STEADY_MS, sighting);
    for (const button of element.querySelectorAll("button")) button.ariaDisabled = String(!sighting.steady);
  }
}

function settle(sighting) {
  sighting.steady = !document.hidden;
  sighting.since = performance.now();
  watch();
}

let pressedAt = 0;
addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), true);
addEventListener("keydown", (event) => {
  // A held key clicks again and again.
  if (event.repeat && event.key === "Enter" && event.target.closest("[data-steady]")) event.preventDefault();
});

export function isSteady(click) {
  watch();
  const sighting = sightings.get(click.target.closest("[data-steady]"));
  return Boolean(sighting?.steady) && (click.detail === 0 || pressedAt >= sighting.since);
}

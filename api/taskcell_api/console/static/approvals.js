// On every page: the count in the tab's title, and care for any approval's card that the page shows.

const SETTLING = 1000; // milliseconds for which buttons that have just moved take no tap
const TELLING = 8000;
const ANSWERS = { once: "Allowed once", task: "Allowed for this task", reject: "Rejected" };

const title = document.title;
const notice = Object.assign(document.createElement("p"), { id: "answered", role: "status" });
const answered = new WeakSet();
let places = placesNow();
let timer;

function placesNow() {
  const cards = [...document.querySelectorAll(".approval")];
  const top = (card) => Math.round(card.querySelector(".actions").getBoundingClientRect().top + scrollY);
  return new Map(cards.map((card) => [card, top(card)]));
}

function tell(...content) {
  notice.replaceChildren(...content);
  clearTimeout(timer);
  timer = setTimeout(() => notice.replaceChildren(), TELLING);
}

// A finger on its way down gives no event, so a tap that was meant for what was there before must miss.
function settle(card) {
  const frames = { opacity: [0.25, 0.6], pointerEvents: ["none", "none"] };
  card.querySelector(".actions").animate(frames, SETTLING);
}

function survey() {
  const before = places;
  places = placesNow();
  const gone = [...before.keys()].filter((card) => !places.has(card));
  for (const [card, top] of places) {
    // A page that shrinks also scrolls, which moves cards that kept their place in it.
    if (gone.length || !(Math.abs(top - before.get(card)) <= 2)) settle(card);
  }
  const lost = gone.find((card) => !answered.has(card) && !document.getElementById(card.id));
  if (lost && !document.querySelector("[data-alone]")) {
    const link = Object.assign(document.createElement("a"), { href: lost.dataset.link });
    link.textContent = "See how it ended";
    tell("An approval no longer waits. ", link);
  }
}

document.addEventListener("called", ({ target, detail: { answer } }) => {
  if (!target.closest(".approval")) return;
  answered.add(target.closest(".approval"));
  tell(`${ANSWERS[answer.choice]}. The log names ${answer.principal.name}, a ${answer.principal.kind}.`);
});

document.addEventListener("refreshed", () => {
  const count = document.querySelector("#waiting-count b")?.textContent;
  document.title = count ? `(${count}) ${title}` : title;
  survey();
});

document.body.append(notice);

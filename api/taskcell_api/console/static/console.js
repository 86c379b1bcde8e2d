// What every page can ask for in its markup.
//
// data-live="URL"      The element's content is fetched from URL again every data-every seconds (default 2)
//                      while the tab is in view. Only what differs is touched, so focus, scroll, typed text
//                      and open <details> stay; give each item of a list an id. Nothing moves under a finger
//                      or a pointer inside [data-steady]. The answer steers it: 204 changes nothing, the
//                      header "Live: done" ends it, "Live: reload" reloads the page, and "Live-Next: URL"
//                      replaces URL. With data-eager the first fetch is at once, and with data-background
//                      it goes on in a hidden tab. After each change, "refreshed" bubbles.
// data-call="POST URL" On a button or a form. It sends JSON: data-body, or a form's fields by name over it.
//                      data-confirm asks first. A refusal is shown beside it. After a success, "called"
//                      bubbles with the answer, and data-then says where to go: "reload", or a path in
//                      which {id} is the answer's id. Without it, the live elements are refreshed.
// <time data-ago>, <time data-until>   Kept as "3 min ago" and "4:59", by the server's clock.

const csrf = document.querySelector("meta[name=csrf]").content;
const banner = document.getElementById("connection");
const refreshers = new Set();
let skew = 0; // milliseconds by which the server's clock is ahead

async function request(url, options) {
  const response = await fetch(url, { cache: "no-store", ...options });
  const ahead = Date.parse(response.headers.get("date")) + 500 - Date.now();
  if (Math.abs(ahead - skew) > 2000) skew = ahead;
  return response;
}

async function call(method, url, body) {
  const headers = { "content-type": "application/json", "x-csrf-token": csrf };
  const response = await request(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server did not answer, so this may not have happened. Check, and try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const detail = answer.detail ?? `the server answered ${response.status}; try again`;
  throw new Error(detail);
}

function complain(element, message) {
  const place = element.closest("form, .actions") ?? element.parentElement;
  place.querySelector(":scope > .problem[data-own]")?.remove();
  if (!message) return;
  const problem = Object.assign(document.createElement("p"), { className: "problem", textContent: message });
  problem.setAttribute("role", "alert");
  problem.dataset.own = "";
  place.append(problem);
  problem.scrollIntoView({ block: "nearest" });
}

async function act(element, fields) {
  const { call: target, body, confirm: question, then } = element.dataset;
  if (element.ariaBusy === "true" || (question && !confirm(question))) return;
  element.ariaBusy = "true";
  complain(element, null);
  try {
    const answer = await call(...target.split(" "), { ...JSON.parse(body ?? "{}"), ...fields });
    element.dispatchEvent(new CustomEvent("called", { bubbles: true, detail: answer }));
    if (then === "reload") location.reload();
    else if (then) location.assign(then.replace("{id}", encodeURIComponent(answer.id)));
    else await Promise.all([...refreshers].map((refresh) => refresh(true)));
  } catch (error) {
    complain(element, error.message);
  } finally {
    element.ariaBusy = null;
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-call]");
  if (button) act(button, {});
});
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.call) return;
  event.preventDefault();
  act(event.target, Object.fromEntries(new FormData(event.target, event.submitter)));
});

const isOurs = (node) => node.dataset?.own !== undefined;
const alike = (a, b) => a.nodeName === b.nodeName && (a.id ?? "") === (b.id ?? "");

function morphChildren(old, fresh) {
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let at = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    while (at && isOurs(at)) at = at.nextSibling;
    let twin = at;
    if (node.id) while (twin && twin.id !== node.id) twin = twin.nextSibling;
    if (!twin || !alike(twin, node)) {
      old.insertBefore(node, at);
      continue;
    }
    if (twin === at) at = at.nextSibling;
    else old.insertBefore(twin, at);
    morph(twin, node);
  }
  while (at) {
    const next = at.nextSibling;
    if (!isOurs(at)) at.remove();
    at = next;
  }
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) || (old.dataset.live && old.dataset.live === fresh.dataset.live)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

let touched = 0; // when a pointer was last seen in a steady element
for (const kind of ["pointerdown", "pointermove"]) {
  document.addEventListener(kind, (event) => {
    if (event.target.closest?.("[data-steady]")) touched = Date.now();
  });
}

function report(trouble) {
  banner.hidden = !trouble;
  banner.textContent = trouble ?? "";
}

const followed = new WeakSet();

function follow(element) {
  let url = element.dataset.live;
  let latest = 0;
  let timer;
  followed.add(element);

  async function fetchOnce(forced) {
    const turn = ++latest;
    const response = await request(url, { headers: { "x-live": "1" } });
    if (response.status === 401) return report("You are signed out. Reload the page to sign in again.");
    if (!response.ok) return report(`This page is out of date: the server answered ${response.status}.`);
    const fresh = document.createElement("template");
    fresh.innerHTML = await response.text();
    report(null);
    if (turn !== latest || (!forced && Date.now() - touched < 1500)) return;
    const steer = response.headers.get("live");
    if (steer === "reload") return location.reload();
    url = steer === "done" ? null : (response.headers.get("live-next") ?? url);
    if (response.status === 204) return;
    tick(fresh.content);
    morphChildren(element, fresh.content);
    followAll();
    element.dispatchEvent(new CustomEvent("refreshed", { bubbles: true }));
  }

  async function refresh(forced) {
    if (!url || !element.isConnected) return refreshers.delete(refresh);
    if (forced || !document.hidden || "background" in element.dataset) {
      await fetchOnce(forced).catch(() => report("The server is not answering. This page keeps trying."));
    }
    later();
  }

  function later() {
    clearTimeout(timer);
    timer = setTimeout(refresh, 1000 * (element.dataset.every ?? 2));
  }

  refreshers.add(refresh);
  if ("eager" in element.dataset) refresh(true);
  else later();
}

function followAll() {
  for (const element of document.querySelectorAll("[data-live]")) if (!followed.has(element)) follow(element);
}

function ago(seconds) {
  if (seconds < 60) return "just now";
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h ago` : `${Math.floor(seconds / 86400)} days ago`;
}

function left(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours} h ${minutes} min` : `${minutes}:${String(whole % 60).padStart(2, "0")}`;
}

function tick(root) {
  for (const time of root.querySelectorAll("time[data-ago], time[data-until]")) {
    const moment = new Date(time.dateTime);
    const seconds = (Date.now() + skew - moment) / 1000;
    const text = "ago" in time.dataset ? ago(seconds) : left(-seconds);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= moment.toLocaleString();
  }
}

document.addEventListener("visibilitychange", () => document.hidden || refreshers.forEach((each) => each()));
setInterval(tick, 1000, document);
tick(document);
followAll();

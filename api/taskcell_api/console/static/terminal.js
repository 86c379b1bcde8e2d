// Shows the server's pictures of a terminal, and sends it keys. The frames are those of core/visits.py.

const [DATA, RESIZE, EXIT, ERROR, READY] = [0, 3, 5, 6, 7];
const MAX_PASTE = 256 * 1024; // characters; as UTF-8 they still fit one frame
const LETTER_KEYS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", End: "F", Home: "H" };
const LOW_F_KEYS = { F1: "P", F2: "Q", F3: "R", F4: "S" };
const NUMBERED_KEYS = { Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21 };
const PLAIN_KEYS = { Enter: "\r", Tab: "\t", Escape: "\x1b", Backspace: "\x7f" };
const FILLER = " "; // a phone reports no Backspace in an empty field

const [terminal, view, scrollback, screen, keyboard, ruler, said, trouble, hangUp, keys] = [
  "terminal", "window", "scrollback", "screen", "keyboard", "ruler", "said", "trouble", "hang-up", "keys",
].map((id) => document.getElementById(id));
const control = keys.querySelector("[aria-pressed]");
let socket = null;
let modes = {};
let toldSize = "";
let unshown = null;

function paint(row, runs) {
  row.replaceChildren(...runs.map(([text, classes, ink, paper]) => {
    const span = Object.assign(document.createElement("span"), { textContent: text, className: classes });
    for (const [name, colour] of [["--fg", ink], ["--bg", paper]]) {
      if (colour !== null) span.style.setProperty(name, typeof colour === "number" ? `var(--c${colour})` : colour);
    }
    return span;
  }));
  return row;
}

// Pictures that come faster than the browser can lay them out are merged.
function take(picture) {
  modes = picture;
  if (unshown) {
    picture.rows = { ...unshown.rows, ...picture.rows };
    if (!picture.forget) picture.scrolled = [...unshown.scrolled, ...picture.scrolled].slice(-terminal.dataset.scrollback);
    picture.forget ||= unshown.forget;
  } else requestAnimationFrame(show);
  unshown = picture;
}

function show() {
  const picture = unshown;
  if (!picture) return;
  unshown = null;
  const following = view.scrollHeight - view.scrollTop - view.clientHeight < 4;
  if (picture.forget) scrollback.replaceChildren();
  scrollback.append(...picture.scrolled.map((runs) => paint(document.createElement("div"), runs)));
  for (let over = scrollback.children.length - terminal.dataset.scrollback; over > 0; over--) scrollback.firstChild.remove();
  while (screen.children.length < picture.height) screen.append(document.createElement("div"));
  while (screen.children.length > picture.height) screen.lastChild.remove();
  for (const [y, runs] of Object.entries(picture.rows)) if (y < picture.height) paint(screen.children[y], runs);
  if (following) view.scrollTop = view.scrollHeight;
  const cursor = screen.querySelector(".cursor");
  if (cursor) keyboard.style.translate = `${cursor.offsetLeft}px ${cursor.offsetTop - screen.offsetTop}px`;
}

function size() {
  const cell = ruler.getBoundingClientRect();
  const fit = (room, each, most) => Math.max(2, Math.min(most, Math.floor(room / each)));
  return {
    rows: fit(view.clientHeight, cell.height, terminal.dataset.rows),
    columns: fit(view.clientWidth, cell.width / ruler.textContent.length, terminal.dataset.columns),
  };
}

function send(tag, text) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(new TextEncoder().encode(String.fromCharCode(tag) + text));
}

function tellSize() {
  const now = JSON.stringify(size());
  if (now !== toldSize && socket?.readyState === WebSocket.OPEN) send(RESIZE, (toldSize = now));
}

function type(text) {
  send(DATA, text);
  control.ariaPressed = "false";
  view.scrollTop = view.scrollHeight;
}

function warn(message) {
  trouble.hidden = !message;
  trouble.textContent = message;
}

function setConnected(connected, status) {
  document.body.classList.toggle("connected", connected);
  hangUp.hidden = keyboard.disabled = !connected;
  said.textContent = status;
}

function end(status, problem = "") {
  const hadFocus = [keyboard, hangUp].includes(document.activeElement);
  socket.onmessage = socket.onclose = null;
  socket.close();
  socket = null;
  setConnected(false, status);
  warn(problem);
  // Not on the button that opens a shell, which a key meant for the last one would press.
  if (hadFocus) document.getElementById("content").focus({ preventScroll: true });
}

function open() {
  if (socket) return;
  terminal.hidden = false;
  [modes, unshown] = [{}, null];
  scrollback.replaceChildren();
  screen.replaceChildren();
  setConnected(true, "Connecting…");
  warn("");
  toldSize = JSON.stringify(size());
  socket = new WebSocket(`${location.origin.replace("http", "ws")}${terminal.dataset.socket}?${new URLSearchParams(size())}`);
  socket.binaryType = "arraybuffer";
  socket.onclose = () => end("Disconnected", "The connection was lost or refused. Open a shell again; if that fails, reload the page.");
  socket.onmessage = ({ data }) => {
    const tag = new Uint8Array(data)[0];
    const read = () => JSON.parse(new TextDecoder().decode(data.slice(1)));
    if (tag === DATA) take(read());
    else if (tag === EXIT) end(`The shell exited with code ${read().code}`);
    else if (tag === ERROR) end("Disconnected", read().message);
    else if (tag === READY) {
      said.textContent = "Connected, and recorded";
      tellSize();
    }
  };
  clearField();
  keyboard.focus();
}

function withControl(key) {
  const alias = { " ": "@", "/": "_", "-": "_", 6: "^" }[key] ?? key.toUpperCase();
  return /^[@-_]$/.test(alias) ? String.fromCharCode(alias.charCodeAt(0) - 64) : null;
}

// What xterm sends for a key. Null leaves it to the browser, which makes text of it or has its own use for it.
function sequence({ key, ctrlKey = false, altKey = false, shiftKey = false, metaKey = false }) {
  if (metaKey || (shiftKey && ["Tab", "Insert"].includes(key))) return null;
  const held = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  const letter = LETTER_KEYS[key] ?? LOW_F_KEYS[key];
  if (letter && held > 1) return `\x1b[1;${held}${letter}`;
  if (letter) return (modes.applicationKeys || key in LOW_F_KEYS ? "\x1bO" : "\x1b[") + letter;
  if (key in NUMBERED_KEYS) return `\x1b[${NUMBERED_KEYS[key]}${held > 1 ? `;${held}` : ""}~`;
  if (key in PLAIN_KEYS) return (altKey ? "\x1b" : "") + PLAIN_KEYS[key];
  if (!/^[ -~]$/.test(key) || ctrlKey === altKey) return null; // both together are AltGr
  if (altKey) return navigator.platform.startsWith("Mac") ? null : `\x1b${key}`; // Option makes characters
  return key === "v" || (shiftKey && /[a-z]/i.test(key)) ? null : withControl(key);
}

function clearField() {
  keyboard.value = FILLER;
  keyboard.classList.remove("composing");
}

function takeField() {
  const text = keyboard.value ? keyboard.value.replace(FILLER, "").replaceAll("\n", "\r") : PLAIN_KEYS.Backspace;
  if (text) type((control.ariaPressed === "true" && withControl(text)) || text);
  clearField();
}

keyboard.addEventListener("keydown", (event) => {
  if (event.isComposing || event.keyCode === 229) return; // an input method's
  const page = event.shiftKey && { PageUp: -1, PageDown: 1 }[event.key];
  const text = sequence(event);
  if (page) view.scrollBy(0, page * view.clientHeight);
  else if (text !== null) type(text);
  if (text !== null) event.preventDefault();
});
keyboard.addEventListener("compositionstart", () => keyboard.classList.add("composing"));
keyboard.addEventListener("compositionend", takeField);
keyboard.addEventListener("input", (event) => {
  // A phone composes whole words, but the letter after Ctrl cannot wait for one.
  if (!event.isComposing || control.ariaPressed === "true") takeField();
});

keyboard.addEventListener("paste", (event) => {
  event.preventDefault();
  // An escape in the text could end the bracket early, and have the rest run.
  const text = event.clipboardData.getData("text").replace(/\r?\n/g, "\r").replace(/[^\t\r\P{Cc}]/gu, "");
  if (text.length > MAX_PASTE) return warn("That is too much to paste, so none of it was. Copy a file in with `taskcell sandbox cp`.");
  warn("");
  type(modes.bracketedPaste ? `\x1b[200~${text}\x1b[201~` : text);
});

keys.addEventListener("mousedown", (event) => event.preventDefault()); // or the phone's keyboard would close
keys.addEventListener("click", ({ target }) => {
  const ctrlKey = control.ariaPressed === "true";
  if (target === control) control.ariaPressed = String(!ctrlKey);
  else if (target.dataset.key) type(sequence({ key: target.dataset.key, ctrlKey }));
  keyboard.focus();
});

view.addEventListener("click", () => getSelection().isCollapsed && keyboard.focus({ preventScroll: true }));
document.addEventListener("click", ({ target }) => target.id === "open" && open());
hangUp.addEventListener("click", () => end("You closed the shell"));
// Ctrl+W cannot be kept from the browser, and leaving ends the shell.
addEventListener("beforeunload", (event) => socket && event.preventDefault());
new ResizeObserver(tellSize).observe(view);

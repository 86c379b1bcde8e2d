// The policy's editor: it keeps unsaved edits from being lost, and goes to the line that a refusal names.

const form = document.getElementById("editor");
const editor = form.elements.text;

addEventListener("beforeunload", (event) => {
  if (editor.value !== editor.defaultValue) event.preventDefault();
});
form.addEventListener("called", () => (editor.defaultValue = editor.value));

new MutationObserver(() => {
  const line = Number(form.querySelector(".problem")?.textContent.match(/^policy, line (\d+)/)?.[1]);
  const lines = editor.value.split("\n");
  if (!(line <= lines.length)) return;
  const start = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(start, start + lines[line - 1].length);
  editor.scrollTop = (editor.scrollHeight * line) / lines.length - editor.clientHeight / 2;
}).observe(form, { childList: true });

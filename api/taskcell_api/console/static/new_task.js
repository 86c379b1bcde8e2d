// Shows the one key field that the task as typed would need, and the fields that a refusal names.

const form = document.querySelector(".new-task form");
const { model, model_url: url, command } = form.elements;

function showKey() {
  const provider = (model.value.trim() || model.placeholder).split("/")[0];
  const [named, elsewhere] = [model.value.trim() !== "", url.value.trim() !== ""];
  const needed = !command.value.trim() || named || elsewhere;
  for (const field of form.querySelectorAll("[data-provider]")) {
    const lacking = elsewhere || !("stored" in field.dataset);
    field.hidden = !(needed && lacking && field.dataset.provider === provider);
    field.querySelector("input").disabled = field.hidden;
  }
}

function showFaults() {
  const lines = form.querySelector(".problem")?.textContent.split("\n") ?? [];
  for (const label of form.querySelectorAll("label")) {
    const name = `“${label.textContent}”`;
    const leads = (line) => line.startsWith(name) || line.startsWith(`${label.textContent} `);
    label.control.ariaInvalid = lines.some(leads) ? "true" : null;
    if (lines.some((line) => line.includes(name))) label.closest("details")?.setAttribute("open", "");
  }
  form.querySelector(".problem")?.scrollIntoView({ block: "nearest" });
}

new MutationObserver(showFaults).observe(form, { childList: true });
form.addEventListener("input", showKey);
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
// Seen only by someone who may submit and not read, and so stays on this page.
form.addEventListener("called", (event) => {
  document.getElementById("submitted").textContent = `Submitted as task ${event.detail.id}.`;
});
addEventListener("pageshow", showKey);
showKey();

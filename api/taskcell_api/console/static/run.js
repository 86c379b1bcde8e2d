// The API takes a note or none, but not an empty one.
document.addEventListener("formdata", ({ formData }) => {
  if (formData.get("note")?.trim() === "") formData.delete("note");
});

// Whoever opens a form wants to type in it.
document.addEventListener(
  "toggle",
  ({ target }) => target.matches(".doing > details[open]") && target.querySelector("textarea, input")?.focus(),
  true,
);

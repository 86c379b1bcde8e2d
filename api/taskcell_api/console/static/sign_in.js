// The form stands at the address that was asked for, so signing in needs no redirect.

const form = document.getElementById("sign-in");
const refused = document.getElementById("refused");

async function refusalOf(token) {
  if (!/^taskcell_[\w-]+$/.test(token)) return "That is not a token. One starts with taskcell_; copy all of it.";
  const options = { method: "POST", headers: { authorization: `Bearer ${token}` } };
  const response = await fetch("/console/sign-in", options).catch(() => null);
  if (!response) return "The server did not answer. Try again.";
  if (response.ok) return null;
  if (response.status === 401) return "That token is unknown, expired or revoked. Check it, or ask an admin for another.";
  return (await response.json().catch(() => ({}))).detail ?? `The server answered ${response.status}. Try again.`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const refusal = await refusalOf(form.querySelector("input").value.trim());
  refused.hidden = !refusal;
  refused.textContent = refusal ?? "";
  if (refusal) return;
  if (form.dataset.next) location.replace(form.dataset.next);
  else location.reload();
});
document.getElementById("unencrypted").hidden = isSecureContext;

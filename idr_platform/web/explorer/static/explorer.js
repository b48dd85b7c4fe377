// Keyboard shortcuts, double-submit protection and automatic reloads. Every page also works without JavaScript.

document.addEventListener("keydown", (event) => {
  // Ignore auto-repeat: holding a key down must not decide several pairs.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const target = [...document.querySelectorAll("[data-shortcut]")].find(
    (element) => element.dataset.shortcut === event.key.toLowerCase(),
  );
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.select() : target.click();
});

// A second submission while the first is in flight would record the decision twice.
let isSubmitting = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSubmitting) event.preventDefault();
  isSubmitting = true;
  document.body.setAttribute("aria-busy", "true");
});
window.addEventListener("pageshow", () => {
  isSubmitting = false;
  document.body.removeAttribute("aria-busy");
});

for (const link of document.querySelectorAll("[data-back]")) {
  link.addEventListener("click", (event) => {
    if (!document.referrer.startsWith(`${location.origin}/`) || history.length < 2) return;
    event.preventDefault();
    history.back();
  });
}

// Poll for a pending run by reloading, unless an input has unsaved changes or a navigation has started.
const pendingElement = document.querySelector("[data-reload-seconds]");
if (pendingElement) {
  const timer = setInterval(() => {
    const hasUnsavedInput = [...document.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
    if (!hasUnsavedInput) location.reload();
  }, pendingElement.dataset.reloadSeconds * 1000);
  window.addEventListener("beforeunload", () => clearInterval(timer));
}

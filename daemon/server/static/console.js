// Keeps the live parts fresh, and shows times in the browser's zone. Everything else works without it.
"use strict";

const REFRESH_MS = 1000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// By hand, because the browser's own formatting takes a millisecond for each.
const padded = (numbers, between) => numbers.map((it) => String(it).padStart(2, "0")).join(between);
const dayOf = (date) => padded([date.getFullYear(), date.getMonth() + 1, date.getDate()], "-");

function localise(root) {
  const today = dayOf(new Date());
  for (const time of all("time[datetime]", root)) {
    const date = new Date(time.dateTime);
    const clock = padded([date.getHours(), date.getMinutes(), date.getSeconds()], ":");
    time.title = time.dateTime;
    time.textContent = dayOf(date) === today ? clock : `${dayOf(date)} ${clock}`;
  }
}

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return isSelected || part.querySelector("details[open]") || part.matches(":active");
}

// What each part was last given, since localising changes it.
const given = new Map(all("[data-live]").map((part) => [part.dataset.live, part.innerHTML]));

function replace(part, fresh) {
  if (!fresh || isInUse(part) || given.get(part.dataset.live) === fresh.innerHTML) return;
  given.set(part.dataset.live, fresh.innerHTML);
  const known = new Set(all("[data-key]", part).map((row) => row.dataset.key));
  // The keyboard's place is kept by what it was on, and by the row that it was in.
  const identify = (it) => `${it.closest("tr")?.querySelector("a")?.href} ${it.href ?? it.textContent}`;
  const focused = part.contains(document.activeElement) && identify(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  localise(part);
  for (const row of all("[data-key]", part)) row.classList.toggle("fresh", !known.has(row.dataset.key));
  if (focused)
    all("a, summary", part)
      .find((it) => identify(it) === focused)
      ?.focus({ preventScroll: true });
}

async function refresh() {
  const offline = document.getElementById("offline");
  let problem = "";
  try {
    const options = { headers: { "memhold-refresh": "1" }, signal: AbortSignal.timeout(10_000) };
    const reply = await fetch(location.href, options);
    if (reply.ok) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const fresh = new Map(all("[data-live]", page).map((part) => [part.dataset.live, part]));
      for (const part of all("[data-live]")) replace(part, fresh.get(part.dataset.live));
    } else {
      problem = reply.status === 401 ? "Signed out: load the page again" : "Not updating";
    }
  } catch {
    problem = "The daemon does not answer";
  }
  offline.textContent = problem;
  offline.hidden = !problem;
}

async function keepFresh() {
  const pause = document.getElementById("pause");
  const isPaused = () => pause?.getAttribute("aria-pressed") === "true";
  pause?.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", String(!isPaused()));
    pause.textContent = isPaused() ? "Go on" : "Pause";
  });
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (!document.hidden && !isPaused()) await refresh();
  }
}

// A filter's URL holds only what was filled in, and a time in it says which zone it is in.
document.querySelector("form.filter")?.addEventListener("formdata", ({ target, formData }) => {
  for (const { name, value } of all("[data-time]", target)) {
    const date =
      /^\d{4}-\d\d-\d\d([ T][\d:]+)?$/.test(value) && new Date(value.replace(" ", "T").replace(/^.{10}$/, "$&T00:00"));
    if (date && !Number.isNaN(date.getTime())) formData.set(name, date.toISOString().replace(".000", ""));
  }
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const action of all("details.action[open]")) {
      action.open = false;
      action.querySelector("summary").focus();
    }
  } else if (event.key === "/" && !event.target.closest("input, select") && all("[data-search]").length) {
    event.preventDefault();
    document.querySelector("[data-search]").focus();
  }
});

document.addEventListener("click", ({ target }) => {
  for (const action of all("details.action[open]")) if (!action.contains(target)) action.open = false;
});

localise(document);
if (document.querySelector("main [data-live]")) keepFresh();

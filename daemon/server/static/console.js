// Keeps the live parts fresh, shows times in the browser's zone, and gives keys to buttons. Everything else works without it.
"use strict";

const REFRESH_MS = 1000;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// By hand, because the browser's own formatting takes a millisecond for each.
const padded = (numbers, between) => numbers.map((it) => String(it).padStart(2, "0")).join(between);
const dayOf = (date) => padded([date.getFullYear(), date.getMonth() + 1, date.getDate()], "-");

const clockOf = (date) => padded([date.getHours(), date.getMinutes(), date.getSeconds()], ":");

function localise(root) {
  const today = dayOf(new Date());
  for (const time of all("time[datetime]", root)) {
    const date = new Date(time.dateTime);
    const clock = clockOf(date);
    time.title = time.dateTime;
    time.textContent = dayOf(date) === today ? clock : `${dayOf(date)} ${clock}`;
  }
}

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return isSelected || part.querySelector("details[open], input:checked") || part.matches(":active");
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

// Reads a date, a time of day or both, in the browser's zone. A time alone is the last one that has been.
function localTime(text) {
  const parts = /^(?:(\d{4})-(\d\d?)-(\d\d?))?(?:(?:^|[ T]+)(\d\d?):(\d\d)(?::(\d\d))?)?$/.exec(text);
  if (!text || !parts) return null;
  const [year, month, day, ...clock] = parts.slice(1).map((it) => Number(it ?? 0));
  const date = year ? new Date(year, month - 1, day) : new Date();
  // The browser would take the 31st of February, or 25 o'clock, for a later day.
  if ((year && date.getMonth() !== month - 1) || clock.some((it, at) => it > (at ? 59 : 23))) return null;
  date.setHours(...clock, 0);
  if (!year && date > new Date()) date.setDate(date.getDate() - 1);
  return date;
}

for (const input of all("[data-time]")) {
  if (/^[\d-]{10}T[\d:]{8}Z$/.test(input.value) && Date.parse(input.value)) {
    input.value = `${dayOf(new Date(input.value))} ${clockOf(new Date(input.value))}`;
  }
}

// A time that is sent says which zone it is in, and a filter's URL holds only what was filled in.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const { name, value } of all("[data-time]", target)) {
    const date = localTime(value.trim());
    if (date) formData.set(name, date.toISOString().replace(".000", ""));
  }
  if (target.method === "get") for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.activeElement.blur();
    for (const action of all("details.action[open]")) {
      action.open = false;
      action.querySelector("summary").focus();
    }
  }
  // A key that is held down must not decide proposals that nobody has read.
  const isTyping = event.target.closest("input:not([type=checkbox]), select, textarea");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = event.key === "/" ? document.querySelector("[data-search]") : null;
  const target = search ?? all("[data-shortcut]").find((it) => it.dataset.shortcut === event.key);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

document.addEventListener("click", ({ target }) => {
  for (const action of all("details.action[open]")) if (!action.contains(target)) action.open = false;
  if (target.matches("[data-all]")) for (const box of all("[type=checkbox]", target.form)) box.checked = target.checked;
});

localise(document);
if (document.querySelector("main [data-live]")) keepFresh();

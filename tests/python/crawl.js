// Follows every link and filter of the console, and then sends every form with each of its buttons.
async () => {
  const typed = { agent: "ben", heir: "ben", q: "port", name: "guest", author: "ben" };
  const seen = new Set(["/"]),
    waiting = [["/", ""]],
    posts = new Map(),
    failed = [];
  const load = async (url, from, options) => {
    const reply = await fetch(url, options),
      text = await reply.text();
    if (!reply.ok) failed.push(`${reply.status} ${url} from ${from}`);
    return new DOMParser().parseFromString(text, "text/html");
  };
  const visit = (url, from) => {
    if (!seen.has(url)) waiting.push([url, from]);
    seen.add(url);
  };
  while (waiting.length) {
    const [url, from] = waiting.shift(),
      page = await load(url, from);
    for (const link of page.querySelectorAll("a[href^='/']")) visit(link.getAttribute("href").split("#")[0], url);
    for (const form of page.querySelectorAll("main form")) {
      for (const input of form.querySelectorAll("input:not([type=hidden])")) {
        if (input.type === "checkbox") input.checked = true;
        else input.value ||= typed[input.name] ?? "";
      }
      const action = form.getAttribute("action");
      if (form.method === "get") {
        visit(`${action}?${new URLSearchParams([...new FormData(form)].filter((it) => it[1]))}`, url);
        continue;
      }
      for (const button of form.querySelectorAll("button:not([disabled])")) {
        const body = new URLSearchParams(new FormData(form, button));
        const act = [...body].filter(([name]) => !["back", "again"].includes(name));
        posts.set(`${action} ${act}`, [action, url, { method: "POST", body }]);
      }
    }
  }
  // These end the other agents, so they come last.
  const isLast = ([action]) => ["/revoke", "/retire"].includes(action);
  for (const post of [...posts.values()].sort((a, b) => isLast(a) - isLast(b))) await load(...post);
  const routes = (urls) => [...new Set(urls.map((it) => it.split("?")[0]))];
  return { failed, views: routes([...seen]), forms: routes([...posts.values()].map((it) => it[0])) };
};


const byId = (id) => document.getElementById(id);
const { report, touched, steps } = JSON.parse(byId("data").textContent);
const SIGNS = { verified: "✓", replayed: "↻", doubtful: "?", missing: "✕", proven: "✓", rebuilt: "↻" };
const POINTS = report.restore_points ?? []; // a stored report may have only its loss and candidates
const UNDONE = report.undone_files ?? [];
const ENDS_AT_LOSS = report.loss && !report.loss.undone; // as a stored result of release 0.1.0 does
const END = Math.min(report.events.end, ENDS_AT_LOSS ? report.loss.event : Infinity, report.halt?.event ?? Infinity);
const MAX_LISTED = 500;
const MAX_OPEN = 5; // with more files to check, the groups start folded, so that every cause is in view
let current = -1;
let only = null; // the file whose steps are listed

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const chip = (verdict, text = verdict) => element("span", `chip ${verdict}`, `${SIGNS[verdict]} ${text}`);
const note = (tone, text) => element("p", `note ${tone}`, text);
const leftOut = (step) => step.number < report.events.first || step.number >= END;
const commitText = (commit) => `${(commit.id ?? commit.logged_id ?? "").slice(0, 7)} ${commit.subject}`;

function group(tag, classes, ...children) {
  const made = element(tag, classes);
  made.append(...children.filter(Boolean));
  return made;
}

function link(number, text = `step ${number}`, classes = "") {
  const made = element("a", classes, text);
  made.href = `?step=${number}`;
  made.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (byId("detail").contains(made)) byId("detail").focus();
    showStep(steps[number]);
  });
  return made;
}

// Restore points

function judge(point) {
  const { event, reason } = point;
  const open = report.loss_candidates?.some((other) => other.event === event);
  if (point.undone && open) return ["loss", "✕", "missing", `An accident, undone in part: ${reason}. To get the rest back, recover with --undo ${event}`, true];
  if (point.undone) return ["loss", "✕", "missing", `An accident, undone: ${reason}. To leave it in effect, recover with --keep ${event}`, true];
  if (ENDS_AT_LOSS && event === report.loss.event) return ["loss", "✕", "missing", `The work was lost here: ${reason}`, true];
  const flag = point.in_effect === false ? "What went came back later" : `To get it back, recover with --undo ${event}`;
  if (open) return ["possible loss", "?", "doubtful", `Work went here, and is not back: ${reason}. ${flag}`, true];
  return ["restore point", "○", "soft", `A restore point: ${reason}. ${flag}`, false];
}

function pointBlock(point) {
  const [, sign, tone, text] = judge(point);
  const line = (label, value) => value && element("p", "", `${label}: ${value}`);
  const verdict = point.verdict === "accident" ? "Looks like an accident" : "Looks meant";
  const title = [element("span", `chip ${tone}`, `${sign} ${point.undone ? "undone" : point.verdict}`), " ", element("span", "", `${point.event}. ${point.reason}`)];
  const parts = [
    entry(null, text, point.event),
    line("When", point.time && new Date(point.time).toLocaleString()),
    line("Command", point.command),
    line("Request", point.request),
    line(verdict, point.why),
    capped(point.files ?? [], (path) => line("File", path)),
    capped(point.commits ?? [], (commit) => line("Commit", commitText(commit))),
  ];
  return folded(title, parts);
}

const ACTIONS = {
  restored: "as before the accident",
  merged: "what was lost, merged with later work",
  conflict: "in conflict, with both sides between markers",
  reverted: "a repair gave way to what was lost",
  removed: "removed with the accident",
};
const undoneEntry = (file) => entry(null, `${file.path}: ${ACTIONS[file.action] ?? file.action}`, file.event);

// The timeline

function markSteps() {
  steps.forEach((step, number) => Object.assign(step, { number, marks: [] }));
  const mark = (event, kind, sign, tone, text, serious = false) => steps[event]?.marks.push({ kind, sign, tone, text, serious });
  for (const commit of report.commits) {
    const text = `Commit ${commitText(commit)} (${commit.verdict}: ${commit.reason})`;
    const kind = commit.verdict === "proven" ? "commit" : `${commit.verdict} commit`;
    mark(commit.event, kind, "●", commit.verdict, text);
  }
  for (const halt of report.halts ?? []) {
    if (halt.event === report.halt?.event) continue;
    mark(halt.event, "halt", "▲", "doubtful", `Halt: ${halt.reason} (${halt.action})`);
  }
  const { halt, loss } = report;
  if (halt) mark(halt.event, "halt", "▲", "doubtful", `The replay stopped here: ${halt.reason}`, true);
  const points = [...(report.loss_candidates ?? []), ...POINTS, ...(loss ? [loss] : [])];
  for (const point of new Map(points.map((one) => [one.event, one])).values()) {
    // What a checkout lacks with no logged call is numbered past the last step.
    mark(Math.min(point.event, steps.length - 1), ...judge(point));
  }
}

function drawTimeline() {
  const last = Math.max(steps.length - 1, 1);
  const percent = (number) => `${(100 * Math.min(number, last)) / last}%`;
  for (const [from, to] of [[0, report.events.first], [END, last]]) {
    const band = element("span", "out");
    Object.assign(band.style, { left: percent(from), width: percent(Math.max(to - from, 0)) });
    byId("marks").append(band);
  }
  for (const { number, marks } of steps.filter((step) => step.marks.length)) {
    const { sign, tone, text } = marks.at(-1);
    const made = link(number, sign, tone);
    Object.assign(made, { title: `Step ${number}. ${text}`, tabIndex: -1 });
    made.style.left = percent(number);
    byId("marks").append(made);
  }
  byId("slider").max = steps.length - 1;
}

// The lists

const files = touched.map(([path, events]) => ({ path, events, ...report.files[path] }));
const fileList = new List(byId("files"), fileRow, showFile);
const stepList = new List(byId("steps"), stepRow, showStep);

function fileRow(file) {
  const name = element("span", `name ${file.verdict ?? "soft"}`, file.name);
  name.style.paddingLeft = `${file.depth * 14}px`;
  name.title = file.path;
  return group("div", "row", name, file.verdict && chip(file.verdict));
}

function stepRow(step) {
  const mark = step.marks.at(-1);
  return group(
    "div",
    `row ${step.tool.toLowerCase()} ${leftOut(step) ? "out" : ""}`,
    element("span", "number soft", step.number),
    element("span", "tool soft", step.tool),
    element("span", "name", step.title),
    mark && element("span", `chip ${mark.tone}`, `${mark.sign} ${mark.kind}`),
    leftOut(step) ? element("span", "soft", "left out") : step.changed && element("span", "soft", `±${step.changed}`),
  );
}

function filterFiles() {
  const wanted = byId("find-file").value.trim().toLowerCase();
  const rows = [];
  const folders = new Set();
  for (const file of files) {
    if (!`${file.path} ${file.verdict}`.toLowerCase().includes(wanted)) continue;
    const parts = file.path.match(/[^/]+\/?/g);
    parts.slice(0, -1).forEach((name, depth) => {
      const path = parts.slice(0, depth + 1).join("");
      if (!folders.has(path)) rows.push({ path, name, depth });
      folders.add(path);
    });
    rows.push(Object.assign(file, { name: parts.at(-1), depth: parts.length - 1 }));
  }
  fileList.fill(rows);
}

function filterSteps() {
  const wanted = byId("find-step").value.trim().toLowerCase();
  const among = only && new Set([...only.events, only.event]);
  const words = (step) => [step.tool, step.title, step.input?.text, ...step.marks.map((mark) => mark.kind)];
  const matches = (step) => !wanted || words(step).join(" ").toLowerCase().includes(wanted);
  byId("only").hidden = !only;
  byId("only").textContent = only ? `Only ${only.path}. Show all` : "";
  stepList.fill(steps.filter((step) => (!among || among.has(step.number)) && matches(step)));
}

function clearFilters() {
  only = null;
  byId("find-file").value = byId("find-step").value = "";
  fileList.chosen = null;
  filterFiles();
  filterSteps();
}

// The details

function show(query, ...parts) {
  byId("detail").replaceChildren(...parts.flat(Infinity).filter(Boolean));
  byId("detail").scrollTop = 0;
  // Browsers refuse a page that rewrites its address many times a second.
  clearTimeout(show.timer);
  show.timer = setTimeout(() => history.replaceState(null, "", location.pathname + query), 150);
}

function block({ text, clipped }, asDiff = false) {
  const tones = { "+": "add", "-": "remove", "@": "hunk" };
  const runs = asDiff ? text.match(/(?:\+[^\n]*\n?)+|(?:-[^\n]*\n?)+|[^\n]+\n?/g) ?? [] : [text];
  const pre = element("pre");
  for (const run of runs) pre.append(element("span", asDiff ? tones[run[0]] : "", run));
  return [text && pre, clipped && note("soft", `Clipped: ${count(clipped, "more character")}.`)];
}

function diffBlock(diff) {
  return [
    group("h3", "", element("bdi", "", diff.path), " ", element("span", "chip soft", diff.how)),
    diff.binary && element("p", "soft", "A binary file."),
    diff.omitted && note("soft", "Clipped: this step's diff is too long to show whole."),
    diff.text && block(diff, true),
  ];
}

function showStep(step) {
  current = byId("slider").value = step.number;
  if (!stepList.items.includes(step)) clearFilters();
  stepList.select(step);
  const { diffs = [], doubts = [], changed = 0, doubted = 0 } = step;
  const facts = [new Date((step.time ?? 0) * 1000).toLocaleString(), step.status, step.exit && `exit code ${step.exit}`];
  const why = report.loss && step.number >= report.loss.event ? "the result is the project just before the loss" : "it was not replayed";
  const more = (number) => number > 0 && note("soft", `Clipped: ${count(number, "more file")}.`);
  show(
    `?step=${step.number}`,
    element("h2", "", `Step ${step.number} · ${step.tool}`),
    element("p", "soft", facts.filter(Boolean).join(" · ")),
    step.marks.map((mark) => note(mark.tone, `${mark.sign} ${mark.text}`)),
    leftOut(step) && note("soft", `Left out: ${why}.`),
    block(step.input ?? { text: step.title }),
    step.output && [element("h3", "", "Output, as logged"), block(step.output)],
    doubts.map(([path, reason]) => note("doubtful", `? ${path}: ${reason}`)),
    more(doubted - doubts.length),
    diffs.map(diffBlock),
    more(changed - diffs.length),
    !changed && !leftOut(step) && element("p", "soft", "The replay changed no file here."),
  );
}

function listing(title, items, draw) {
  return items?.length ? [element("h3", "", title), capped(items, draw)] : null;
}

function capped(items, draw) {
  return [
    items.slice(0, MAX_LISTED).map(draw),
    items.length > MAX_LISTED && note("soft", `And ${items.length - MAX_LISTED} more, in the JSON report.`),
  ];
}

function entry(verdict, text, event) {
  const where = steps[event] ? [" · ", link(event)] : [];
  return group("p", "", verdict && chip(verdict), " ", element("span", "", text), ...where);
}

const fileEntry = (file) => entry(file.verdict, `${file.path}: ${file.reason}`, file.event);

function showFile(file) {
  fileList.select(file);
  const inside = file.verdict ? [] : files.filter(({ path }) => path.startsWith(file.path));
  only = file.verdict ? file : { path: file.path, events: inside.flatMap(({ events }) => events) };
  filterSteps();
  show(
    "",
    element("h2", "", file.path),
    file.verdict && entry(file.verdict, file.reason, file.event),
    file.doubts?.length > 1 && listing("Every doubt", file.doubts, (doubt) => entry(null, doubt.reason, doubt.event)),
    listing("Changed after the last step, to undo an accident", UNDONE.filter(({ path }) => path === file.path), undoneEntry),
    listing("Files", inside, fileEntry),
    listing("Known fragments", file.fragments, ({ line, text }) => [
      element("p", "soft", line === null ? "At an unknown place" : `From line ${line}`),
      block({ text }),
    ]),
    listing("Steps", file.events, (event) => {
      const step = steps[event];
      return entry(null, `${step.tool} ${step.title ?? ""}${leftOut(step) ? " (left out)" : ""}`, event);
    }),
  );
}

function folded(title, parts, open = false) {
  return Object.assign(group("details", "", group("summary", "", ...title), ...parts.flat(Infinity)), { open });
}

function findGroups() {
  // An older report has no overview.
  return report.overview ?? ["missing", "doubtful"]
    .map((verdict) => ({ verdict, reason: "", files: files.filter((file) => file.verdict === verdict).map(({ path }) => path) }))
    .filter((found) => found.files.length);
}

function groupBlock({ verdict, reason, files: paths }, open) {
  const draw = (path) => entry(null, `${path}: ${report.files[path].reason}`, report.files[path].event);
  const first = element("span", "soft first", paths.slice(0, MAX_OPEN).join(", "));
  const title = [chip(verdict, `${paths.length} ${verdict}`), " ", element("span", "", reason), first];
  return folded(title, capped(paths, draw), open);
}

function showOverview(problem) {
  stepList.select(null);
  const groups = findGroups();
  const work = groups.filter((found) => !found.disposable);
  const few = work.flatMap((found) => found.files).length <= MAX_OPEN;
  const marks = steps.flatMap(({ number, marks }) => marks.map((mark) => ({ number, ...mark })));
  const trouble = marks.filter((mark) => mark.serious);
  const healed = marks.filter((mark) => mark.kind === "halt" && !mark.serious);
  const markNote = (mark) => group("p", `note ${mark.tone}`, element("span", "", `${mark.sign} ${mark.text} · `), link(mark.number));
  const plain = (describe) => (item) => element("p", "", describe(item));
  const damageEntry = plain((d) => `${d.log}, line ${d.line}: ${d.reason}`);
  const commitEntry = (commit) => entry(commit.verdict, commitText(commit), commit.event);
  const aside = (title, items, draw) => items?.length > 0 && folded([`${title} (${items.length})`], capped(items, draw));
  const matters = [
    listing("Files to check, the likeliest to be wrong first", work, (found) => groupBlock(found, few)),
    listing("Dependencies and build output", groups.filter((found) => found.disposable), (found) => groupBlock(found, false)),
    listing("Missing commits", report.commits.filter((commit) => commit.verdict === "missing"), commitEntry),
    listing("Damage in the logs", report.damage?.filter((d) => d.lost), damageEntry),
    listing("Disabled, since it would run programs", report.disabled, plain((d) => `${d.path}: ${d.what}`)),
    listing("These can run programs once you open the folder", report.runs_programs, plain((d) => `${d.path}: ${d.what}`)),
    listing("Skipped, and only assumed to write nothing", report.assumed_harmless, (one) => entry(null, one.program, one.events[0])),
    listing("Left for you to run in the project", report.next_steps?.filter((next) => "event" in next), (next) => [entry(null, next.reason, next.event), block({ text: next.command })]),
    listing("Notes", report.notes, plain(String)),
  ].filter(Boolean);
  const clear = !matters.length && files.length > 0 && !trouble.length;
  show(
    "",
    problem && note("doubtful", problem),
    element("h2", "", "Overview"),
    element("p", "soft", `The result holds ${Math.max(END - report.events.first, 0).toLocaleString("en")} of ${count(steps.length, "step")}.`),
    capped(trouble, markNote),
    clear ? element("p", "", "No file is doubtful or missing.") : matters,
    listing("Restore points", POINTS, pointBlock),
    listing("Details", [
      aside("Files changed to undo accidents", UNDONE, undoneEntry),
      aside("Refs that hold dropped commits", report.undone_refs, (ref) => entry(null, ref.name, ref.event)),
      aside("Commits", report.commits, commitEntry),
      aside("Halts that were worked round", healed, markNote),
      aside("Tools that --fetch-tools downloads", report.tools, plain((t) => [`${t.name}: ${t.status.replace("_", " ")}`, ...t.versions, t.could_settle.length > 0 && `could settle ${count(t.could_settle.length, "file")}`, t.reason].filter(Boolean).join(", "))),
      aside("Programs that the sandbox lacks", report.missing_programs, plain((m) => `${m.program}: ${count(m.files.length, "file")} affected`)),
      aside("Damage in the logs that lost nothing", report.damage?.filter((d) => !d.lost), damageEntry),
    ].filter(Boolean), (part) => part),
  );
}

// Keys and start-up

function seek(direction, wanted = () => true) {
  const ahead = stepList.items.filter((step) => (step.number - current) * direction > 0 && wanted(step));
  if (ahead.length) showStep(ahead.at(direction > 0 ? 0 : -1));
}

const KEYS = {
  ArrowRight: () => seek(1),
  ArrowLeft: () => seek(-1),
  n: () => seek(1, (step) => step.changed),
  p: () => seek(-1, (step) => step.changed),
  "]": () => seek(1, (step) => step.marks.length),
  "[": () => seek(-1, (step) => step.marks.length),
  "/": () => byId("find-step").focus(),
  o: () => showOverview(),
  Escape: clearFilters,
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.type === "search" && event.key !== "Escape";
  const shortcut = event.ctrlKey || event.metaKey || (event.altKey && event.key.length > 1);
  if (typing || shortcut || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});

for (const [input, list, filter] of [["find-file", fileList, filterFiles], ["find-step", stepList, filterSteps]]) {
  byId(input).addEventListener("input", filter);
  byId(input).addEventListener("keydown", (event) => {
    if (!["Enter", "ArrowDown"].includes(event.key) || !list.items.length) return;
    event.preventDefault();
    list.box.focus();
    list.choose(list.items[0]);
  });
}
byId("only").addEventListener("click", () => {
  clearFilters();
  byId("steps").focus();
});
byId("slider").addEventListener("input", (event) => showStep(steps[event.target.value]));
byId("overview").addEventListener("click", () => showOverview());
byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

function tally(id, items) {
  const counts = Object.keys(SIGNS).map((verdict) => [verdict, items.filter((item) => item.verdict === verdict).length]);
  const chips = counts.filter(([, number]) => number).map(([verdict, number]) => chip(verdict, `${number} ${verdict}`));
  byId(id).append(...(chips.length ? chips : ["none"]));
}

document.title = `${report.root} · replaybox`;
byId("root").append(element("span", "", report.root));
byId("status").textContent = `${report.status === "complete" ? "Recovered" : "Partly recovered"} by replaybox · job ${report.id}`;
tally("file-counts", files);
tally("commit-counts", report.commits);
markSteps();
drawTimeline();
clearFilters();
byId("slider").value = 0;
const asked = new URLSearchParams(location.search).get("step")?.trim();
if (/^\d+$/.test(asked) && steps[Number(asked)]) showStep(steps[Number(asked)]);
else showOverview(asked && `There is no step ${asked}: they run from 0 to ${steps.length - 1}.`);

// The page's two tasks, and the token that a server may ask for first.

import { call, useToken } from "./api.js";
import { html, printable } from "./elements.js";
import { Picker } from "./picker.js";
import { detectionCard, verificationCard } from "./results.js";
import { silence } from "./sound.js";

const TASKS = {
  detect: {
    needs: "detector",
    card: detectionCard,
    inputs: [{ field: "file", title: "Drop a recording here", hint: "A voice note, call or video, in any format" }],
  },
  verify: {
    needs: "speaker",
    card: verificationCard,
    inputs: [
      { field: "known", title: "Known voice", hint: "A recording that you trust" },
      { field: "questioned", title: "Voice in question", hint: "The recording to check against it" },
    ],
  },
};
const byId = (id) => document.getElementById(id);

class Task {
  #request = new AbortController();

  constructor(name, about) {
    Object.assign(this, { name, about, panel: byId(name), tab: byId(`${name}-tab`) });
    this.pickers = TASKS[name].inputs.map(
      (input) => new Picker(input, about.limits, () => this.#run(), (message) => this.#fail(message)),
    );
    this.panel.querySelector(".pickers").append(...this.pickers.map((picker) => picker.element));
    for (const button of this.panel.querySelectorAll("[data-sample]")) {
      button.onclick = () => this.#trySample(button.dataset.sample).catch((error) => this.#fail(error.message));
    }
  }

  select(chosen) {
    this.panel.hidden = !chosen;
    this.tab.ariaSelected = String(chosen);
    this.tab.tabIndex = chosen ? 0 : -1;
    if (!chosen) for (const picker of this.pickers) picker.stop();
  }

  async #trySample(name) {
    this.pickers[0].take(new File([await (await call(`samples/${name}`)).blob()], name));
  }

  /** Ends the request before this one, so that a late answer never stands for another file. */
  #show(element, announcement = "") {
    this.#request.abort();
    this.#request = new AbortController();
    silence();
    this.panel.querySelector(".outcome").replaceChildren(element);
    byId("announcement").textContent = announcement;
    return this.#request.signal;
  }

  #fail(message, ...more) {
    this.#show(html("div", { class: "problem", role: "alert" }, html("p", {}, printable(message)), more));
  }

  async #run() {
    const uploads = this.pickers.map(({ field, title, file }) => ({ field, title, file }));
    if (!uploads.every(({ file }) => file)) return;
    const limit = this.about.limits.upload_bytes;
    if (uploads.reduce((sum, { file }) => sum + file.size, 0) > limit) {
      return this.#fail(`Not checked: the upload is over ${limit / 1e6} MB.`);
    }
    const signal = this.#show(html("p", { class: "card waiting" }, "Listening…"), "Listening");
    try {
      const files = Object.fromEntries(uploads.map(({ field, file }) => [field, file]));
      const response = await call(`v1/${this.name}`, files, signal);
      const record = await response.json();
      response.headers.get("Earwitness-SHA256").split(", ").forEach((digest, n) => (uploads[n].sha256 = digest));
      const card = TASKS[this.name].card(record, uploads, this.about, signal);
      this.panel.querySelector(".outcome").replaceChildren(card);
      byId("announcement").textContent = card.querySelector(".verdict").innerText;
      card.firstChild.scrollIntoView({ block: "nearest" });
    } catch (error) {
      const passing = !error.status || error.status >= 500 || error.status === 408;
      if (!signal.aborted) this.#fail(error.message, passing && html("button", { onclick: () => this.#run() }, "Try again"));
    }
  }
}

function open(about) {
  const tasks = Object.keys(TASKS).filter((name) => about[TASKS[name].needs]).map((name) => new Task(name, about));
  let current;
  function select(task) {
    silence();
    current = task;
    for (const other of tasks) other.select(other === task);
  }
  for (const task of tasks) task.tab.onclick = () => select(task);
  byId("tabs").hidden = tasks.length < 2;
  byId("tabs").onkeydown = ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    select(tasks.find((task) => task !== current));
    current.tab.focus();
  };
  select(tasks[0]);

  // A file that misses its box would otherwise replace the page.
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => (current.pickers.find(({ file }) => !file) ?? current.pickers.at(-1)).drop(event);

  const { upload_bytes, audio_seconds } = about.limits;
  byId("limits").textContent = `Up to ${upload_bytes / 1e6} MB and ${Number((audio_seconds / 60).toFixed(2))} minutes.`;
  byId("model").textContent = `Model ${about.model} ·`;
}

async function connect() {
  const [form, asked] = [byId("unlock"), !byId("unlock").hidden];
  byId("problem").textContent = "";
  try {
    const about = await (await call("v1/model")).json();
    form.remove();
    open(about);
    if (asked) document.querySelector("section:not([hidden]) button").focus();
  } catch (error) {
    if (error.status !== 401) return void (byId("problem").textContent = error.message);
    if (asked) byId("problem").textContent = "That token is wrong.";
    form.hidden = false;
    byId("token").focus();
  }
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  useToken(byId("token").value.trim());
  connect();
};
connect();

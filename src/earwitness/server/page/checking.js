// The first tab: every recording that has been checked, in a list that can be sorted.

import { call, judged } from "./api.js";
import { clock, fileName, html, signed } from "./elements.js";
import { detectionCard } from "./results.js";
import { Task } from "./task.js";
import { headline } from "./wording.js";

const INPUT = { field: "file", title: "Drop recordings here", hint: "Voice notes, calls or videos, in any format", several: true };
const COLUMNS = {
  File: ({ file }) => file.name,
  Verdict: (entry) => verdictOf(entry),
  Score: ({ record }) => record?.score ?? Infinity,
  Length: ({ record }) => record?.seconds ?? Infinity,
};
const verdictOf = ({ record, failed }) => (record ? headline(record).title : failed ? "Not checked" : "Waiting");

export class Checking extends Task {
  #entries = [];
  #order = { column: null, sign: 1 };
  #shown = null;
  #backlog = Promise.resolve();

  constructor(about) {
    super("detect", about, [INPUT]);
    for (const button of this.panel.querySelectorAll("[data-sample]")) {
      button.onclick = () => this.#trySample(button.dataset.sample).catch((error) => this.notify(error.message));
    }
  }

  /** The first is checked at once, and the others in turn. */
  changed(files) {
    const [first, ...others] = files.map((file) => ({ file }));
    this.#entries.push(first, ...others);
    this.#open(first);
    for (const entry of others) this.#backlog = this.#backlog.then(() => this.#check(entry).catch(() => {}));
  }

  async #trySample(name) {
    this.pickers[0].take(new File([await (await call(`samples/${name}`)).blob()], name));
  }

  #check(entry) {
    const ask = async () => {
      this.requireSmall([entry]);
      entry.record = await judged("v1/detect", { file: entry.file }, [entry]);
    };
    entry.failed = false;
    entry.checking ??= ask()
      .catch((error) => {
        Object.assign(entry, { failed: true, checking: null });
        throw error;
      })
      .finally(() => this.#list());
    return entry.checking;
  }

  #open(entry) {
    this.#shown = entry;
    this.show(async (signal) => {
      await this.#check(entry);
      return detectionCard(entry.record, [entry], this.about, signal);
    });
    this.#list();
  }

  #sort(column) {
    this.#order = { column, sign: this.#order.column === column ? -this.#order.sign : 1 };
    this.#list();
  }

  #list() {
    if (this.#entries.length < 2) return;
    const [place, { column, sign }] = [this.panel.querySelector(".checked"), this.#order];
    const key = COLUMNS[column] ?? (() => 0);
    const heading = (name) =>
      html("th", name === column ? { "aria-sort": sign > 0 ? "ascending" : "descending" } : {}, html("button", { class: "link", "data-key": name, onclick: () => this.#sort(name) }, name));
    const row = (entry) =>
      html(
        "tr",
        { "aria-current": entry === this.#shown },
        html("td", {}, html("button", { class: "link", "data-key": this.#entries.indexOf(entry), onclick: () => this.#open(entry) }, fileName(entry.file))),
        html("td", { class: entry.record ? headline(entry.record).tone : "none" }, html("b", {}, verdictOf(entry))),
        html("td", {}, entry.record && signed(entry.record.score)),
        html("td", {}, entry.record && clock(entry.record.seconds)),
      );
    const sorted = this.#entries.toSorted((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    const focused = place.contains(document.activeElement) && document.activeElement.dataset.key;
    place.replaceChildren(html("table", { "aria-label": "Checked recordings" }, html("tr", {}, Object.keys(COLUMNS).map(heading)), sorted.map(row)));
    if (focused) place.querySelector(`[data-key="${focused}"]`).focus();
  }
}

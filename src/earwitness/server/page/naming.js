// The gallery's tab: a recording is searched for, and can then be enrolled.

import { call, judged } from "./api.js";
import { html, printable } from "./elements.js";
import { searchCard } from "./results.js";
import { Task } from "./task.js";

const INPUT = { field: "sought", title: "Drop a recording here", hint: "To search for its voices, or to enrol one" };

export class Naming extends Task {
  #form = document.getElementById("enrol");

  constructor(about) {
    super("gallery", about, [INPUT]);
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#enrol(false);
    };
  }

  changed([file]) {
    const [uploads, { voice }] = [[{ file }], this.#form.elements];
    this.#form.hidden = true;
    this.#answer();
    this.show(async (signal) => {
      this.requireSmall(uploads);
      const ask = (task) => judged(`v1/${task}`, { file }, uploads, signal);
      const [record, { matches }] = await Promise.all([ask("detect"), ask("search")]);
      const choices = record.voices.map((one) => html("option", {}, String(one.voice)));
      voice.replaceChildren(html("option", { value: "" }, "The main one"), ...choices);
      voice.parentElement.hidden = choices.length < 2;
      this.#form.hidden = !choices.length;
      return searchCard(record, matches, uploads, this.about, signal);
    });
  }

  #answer(...content) {
    this.#form.querySelector(".answer").replaceChildren(...content);
  }

  async #enrol(force) {
    const { name, tags, voice } = Object.fromEntries(new FormData(this.#form));
    const fields = { file: this.pickers[0].file, name, tag: tags.split(",").map((tag) => tag.trim()), voice, force };
    this.#form.querySelector("button").focus();
    this.#answer("Enrolling…");
    try {
      const record = await (await call("v1/enroll", fields)).json();
      const others = record.also_named.length ? ` This voice is also there as ${record.also_named.join(", ")}.` : "";
      this.#answer(printable(`Added ${record.speech_seconds.toFixed(0)} s of speech to ${record.name}.${others}`));
    } catch (error) {
      const [cause, insisting] = error.message.split("; force ");
      const button = insisting && html("button", { type: "button", onclick: () => this.#enrol(true) }, "Enrol anyway");
      this.#answer(html("div", { class: "problem" }, html("p", {}, printable(`Not enrolled: ${cause}.`)), button));
    }
  }
}

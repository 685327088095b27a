// What the page's tabs share: pickers, one result, and a place for problems that leaves it alone.

import { html, printable } from "./elements.js";
import { Picker } from "./picker.js";
import { silence } from "./sound.js";

export class Task {
  #request = new AbortController();

  /** Subclasses have `changed(files, picker)`. */
  constructor(name, about, inputs) {
    Object.assign(this, { about, panel: document.getElementById(name), tab: document.getElementById(`${name}-tab`) });
    this.outcome = this.panel.querySelector(".outcome");
    this.outcome.tabIndex = -1;
    this.pickers = inputs.map((input) => {
      const picker = new Picker(input, about, (files) => this.changed(files, picker), (message) => this.notify(message));
      return picker;
    });
    this.panel.querySelector(".pickers").append(...this.pickers.map((picker) => picker.element));
  }

  select(chosen) {
    this.panel.hidden = !chosen;
    this.tab.ariaSelected = String(chosen);
    this.tab.tabIndex = chosen ? 0 : -1;
    if (!chosen) for (const picker of this.pickers) picker.stop();
  }

  notify(message) {
    this.panel.querySelector(".notice").replaceChildren(...(message ? [problem(message)] : []));
  }

  requireSmall(uploads) {
    const limit = this.about.limits.upload_bytes;
    if (uploads.reduce((sum, { file }) => sum + file.size, 0) > limit) {
      throw Object.assign(new Error(`the upload is over ${limit / 1e6} MB`), { status: 413 });
    }
  }

  /** Shows the card that `make(signal)` gives. A late answer never stands for another file. */
  async show(make, again = () => this.show(make)) {
    this.#request.abort();
    const { signal } = (this.#request = new AbortController());
    silence();
    this.notify(null);
    this.#put(html("p", { class: "card waiting" }, "Listening…"), "Listening");
    try {
      const card = await make(signal);
      if (signal.aborted) return;
      this.#put(card, card.querySelector(".verdict > div").textContent);
      card.firstChild.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (signal.aborted) return;
      const passing = !error.status || error.status >= 500 || error.status === 408 || error.status === 429;
      const button = passing && html("button", { onclick: again }, "Try again");
      const focused = this.#put(problem(`Not checked: ${error.message.replace(/\.$/, "")}.`, button), "");
      if (focused && button) button.focus();
    }
  }

  /** Focus stays here, if it was on what is replaced. */
  #put(element, announcement) {
    const focused = this.outcome.contains(document.activeElement);
    this.outcome.replaceChildren(element);
    document.getElementById("announcement").textContent = announcement;
    if (focused) this.outcome.focus({ preventScroll: true });
    return focused;
  }
}

const problem = (message, ...more) => html("div", { class: "problem", role: "alert" }, html("p", {}, printable(message)), more);

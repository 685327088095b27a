// The page's tabs, and the token that a server may ask for at any time.

import { call, useToken, whenLocked } from "./api.js";
import { Checking } from "./checking.js";
import { Comparing } from "./comparing.js";
import { Naming } from "./naming.js";
import { silence } from "./sound.js";

const byId = (id) => document.getElementById(id);

function open(about) {
  const tasks = [about.detector && Checking, about.speaker && Comparing, about.gallery && Naming].filter(Boolean).map((kind) => new kind(about));
  let current;
  function select(task) {
    silence();
    current = task;
    for (const other of tasks) other.select(other === task);
  }
  for (const tab of byId("tabs").children) tab.hidden = !tasks.some((task) => task.tab === tab);
  for (const task of tasks) task.tab.onclick = () => select(task);
  byId("tabs").hidden = tasks.length < 2;
  byId("tabs").onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    select(tasks.at((tasks.indexOf(current) + step) % tasks.length));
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

let asking = null; // all the calls that were refused wait for one answer
let asked = false;

whenLocked((wasWrong) => {
  const form = byId("unlock");
  asked = true;
  form.hidden = false;
  byId("problem").textContent = wasWrong ? "That token is wrong." : "";
  byId("token").focus();
  return (asking ??= new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      useToken(byId("token").value.trim());
      [form.hidden, asking, byId("token").value, byId("problem").textContent] = [true, null, "", ""];
      document.querySelector("section:not([hidden]) button")?.focus();
      resolve();
    };
  }));
});

try {
  open(await (await call("v1/model")).json());
  if (asked) document.querySelector("section:not([hidden]) button").focus();
} catch (error) {
  byId("problem").textContent = error.message;
}

// Keeps the screen in step with the conversation.

import { attachment, element, formatted, isPicture } from "./content.js";

const DRAFT_LINGERS_MS = 1500; // A draft ends just before its message arrives.
const BUTTONS_REST_MS = 2000;

export const byId = (id) => document.getElementById(id);

export class View {
  /** Maps the id of each message to `{ message, node }`. */
  shown = new Map();
  #draftTimer;

  /** `actions` has `say(text)`, `tap(button)`, `download(id)` and perhaps `reply(message)`. */
  constructor(config, language, actions) {
    Object.assign(this, { config, actions });
    document.documentElement.style.setProperty("--accent", config.color);
    document.documentElement.style.setProperty("--ink", config.ink);
    this.translate(language);
  }

  text(key) {
    return this.config.texts[this.language][key].replace(/\{(\w+)\}/g, (_, name) => this.config[name]);
  }

  translate(language) {
    if (language === this.language || !(language in this.config.texts)) return;
    document.documentElement.lang = this.language = language;
    for (const node of document.querySelectorAll("[data-text]")) node.textContent = this.text(node.dataset.text);
    for (const node of document.querySelectorAll("[data-label]")) node.ariaLabel = this.text(node.dataset.label);
    for (const node of document.querySelectorAll(".icon")) node.title = node.ariaLabel;
    this.name = document.title = byId("name").textContent = this.config.name || this.text("title");
    byId("avatar").textContent = [...this.name][0].toUpperCase();
    byId("subtitle").textContent = this.config.subtitle ?? this.text("subtitle");
    byId("text").placeholder = this.text("write");
  }

  notice(words) {
    if (byId("notice").textContent !== words) byId("notice").textContent = words;
  }

  /** Shows new and changed messages. `ids` lists all that there are, in order. */
  update(messages, ids, { isNews }) {
    for (const message of messages) {
      const old = this.shown.get(message.id);
      if (old?.message.revision === message.revision) continue;
      const node = this.#message(message, old?.node.querySelector(".file"));
      this.shown.set(message.id, { message, node });
      this.#remove(old?.node, node);
      if (isNews && !message.mine && old?.message.text !== message.text) this.#announce(message);
      if (isNews && !message.mine && !old && !message.status) {
        node.classList.toggle("new", !byId("draft").textContent);
        byId("draft").replaceChildren();
      }
    }
    for (const [id, { node }] of this.shown) {
      if (!ids.includes(id) && this.shown.delete(id)) this.#remove(node);
    }
    this.#arrange(ids.map((id) => this.shown.get(id)));
  }

  draft(draft) {
    clearTimeout(this.#draftTimer);
    if (!draft) {
      this.#draftTimer = setTimeout(() => byId("draft").replaceChildren(), DRAFT_LINGERS_MS);
      return;
    }
    const dots = () => element("div", { className: "bubble typing" }, element("i"), element("i"), element("i"));
    byId("draft").replaceChildren(element("li", { inert: true }, draft.text ? this.#bubble(draft) : dots()));
  }

  /** Shows the files that go with the next message. A tap on one takes it out of the set. */
  tray(files) {
    const chip = (file) => {
      const node = element("button", { ariaLabel: `${this.text("remove")}: ${file.name}` }, file.name);
      node.onclick = () => {
        files.delete(file);
        node.remove();
        byId("attach").focus();
      };
      if (!isPicture(file.type)) return node;
      const picture = node.appendChild(element("img", { src: URL.createObjectURL(file), alt: "" }));
      picture.onload = () => URL.revokeObjectURL(picture.src);
      return node;
    };
    byId("tray").replaceChildren(...[...files].map(chip));
  }

  /** Shows a message that the server does not have yet, and returns its node. */
  unsent({ text, file }) {
    const bubble = this.#bubble({ text: [file?.name, text].filter(Boolean).join("\n"), mine: true });
    const state = element("p", { className: "meta" }, this.text("sending"));
    const node = byId("unsent").appendChild(element("li", { className: "mine new" }, bubble, state));
    byId("log").scrollTop = 0;
    return node;
  }

  /** Says why a message was not sent. Each action gets a button, which first removes the message. */
  refused(node, why, actions) {
    const buttons = Object.entries(actions).map(([name, act]) => {
      const onclick = () => {
        this.#remove(node);
        act();
      };
      return element("button", { onclick }, this.text(name));
    });
    node.lastChild.replaceWith(element("p", { className: "meta failed", role: "alert" }, why, ...buttons));
  }

  #remove(node, replacement) {
    if (node?.contains(document.activeElement)) byId("log").focus({ preventScroll: true });
    replacement ? node?.replaceWith(replacement) : node.remove();
  }

  /** Puts the nodes in order, with a date above each day, and one time below each burst. */
  #arrange(entries) {
    const day = (entry) => entry && new Date(entry.message.at).toLocaleDateString(this.language, { dateStyle: "long" });
    const list = byId("messages");
    entries.forEach((entry, n) => {
      const { node, message } = entry;
      const next = entries[n + 1]?.message;
      if (list.children[n] !== node) list.insertBefore(node, list.children[n] ?? null);
      if (day(entry) === day(entries[n - 1])) delete node.dataset.day;
      else node.dataset.day = day(entry);
      const isBurst = next?.mine === message.mine && new Date(next?.at) - new Date(message.at) < 60_000;
      node.classList.toggle("continued", isBurst && !this.actions.reply);
    });
  }

  #announce({ text, file, buttons = [] }) {
    const words = [file?.name, text, ...buttons.map((button) => button.label)].filter(Boolean).join(". ");
    const line = byId("spoken").appendChild(element("p", {}, words));
    setTimeout(() => line.remove(), 10_000);
  }

  #message(message, loadedFile) {
    const { id, mine, file, status } = message;
    const time = new Date(message.at).toLocaleTimeString(this.language, { timeStyle: "short" });
    const reply = this.actions.reply && !mine && element("button", { onclick: () => this.actions.reply(message) }, this.text("reply"));
    return element(
      "li",
      { className: mine ? "mine" : status ? "status" : "theirs" },
      element("span", { className: "unseen" }, `${mine ? this.text("you") : this.name}:`),
      file && (loadedFile ?? attachment(file, () => this.actions.download(id), this.text("gone"))),
      message.text && this.#bubble(message),
      message.buttons?.length && this.#buttons(message.buttons),
      !status && element("p", { className: "meta" }, element("time", { dateTime: message.at }, time), reply),
    );
  }

  #bubble(message) {
    const nodes = message.mine ? [message.text] : formatted(message, this.actions.say);
    return element("div", { className: "bubble", dir: "auto" }, ...nodes);
  }

  #buttons(buttons) {
    const group = element("div", { className: "buttons" });
    for (const button of buttons) {
      const onclick = () => {
        this.actions.tap(button);
        group.inert = true; // A double click is one tap.
        setTimeout(() => (group.inert = false), BUTTONS_REST_MS);
      };
      group.append(element("button", { className: button.style ?? "", onclick }, button.label));
    }
    return group;
  }
}

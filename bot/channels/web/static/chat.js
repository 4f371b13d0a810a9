// The page /chat: who the visitor is, what they send, and what they have read.

import { Connection, Refusal } from "./connection.js";
import { shrunk } from "./content.js";
import { View, byId } from "./view.js";

const LONGEST_CAPTION = 500; // It travels in a header. A longer text follows the files.

const config = JSON.parse(byId("config").textContent);
const query = new URLSearchParams(location.search);
const storageKey = `sportello-chat:${config.path}`;
const isEmbedded = query.has("embedded") && parent !== window;
const hasMouse = matchMedia("(pointer: fine)").matches;
const ownLanguage = [query.get("language"), ...navigator.languages]
  .map((tag) => tag?.toLowerCase().split("-")[0])
  .find((code) => Object.hasOwn(config.texts, code)) ?? "en";

let site; // The origin of the page around this one, once it has spoken.
let isOpen = !isEmbedded;
let joining; // Resolves once the visitor has a token.
let readId = 0;
let replyTo;
let sending = Promise.resolve();
const attached = new Set();
const unsent = new Map(); // Maps a key to `{ message, node, isRefused }`, until the transcript has that key.

const connection = new Connection(config.path, {
  frame: receive,
  trouble: (key) => view.notice(key ? view.text(key) : ""),
  unknown: startAgain,
});
const view = new View(config, ownLanguage, {
  say: (text) => send({ text }),
  tap({ label, data }) {
    send({ text: label, button: data });
    takeFocus();
  },
  download: (id) => connection.download(id),
  reply: config.can_reply && setReply,
});

function stored(area, value) {
  try {
    if (value === undefined) return JSON.parse(window[area].getItem(storageKey));
    window[area].setItem(storageKey, JSON.stringify(value));
  } catch {
    return null; // Storage is turned off, so the chat lasts as long as the page.
  }
}

const tellSite = (news) => site && parent.postMessage(news, site);
const keepToken = (token) => (isEmbedded ? tellSite({ token }) : stored("localStorage", token));
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
// On a phone, the text field would bring up the keyboard.
const takeFocus = () => byId(hasMouse ? "text" : "log").focus();
const explain = (refusal) => refusal.text ?? view.text(refusal.key);

function resume(token, kept) {
  byId("chat").hidden = false;
  if (token) {
    joining = Promise.resolve();
    connection.open(token);
  }
  const { owner, messages = [], typed = "" } = kept ?? {};
  if (owner && !token?.startsWith(owner)) return keepUnsent(); // That visitor has left.
  byId("text").value ||= typed;
  if (typed) fitText();
  for (const message of messages) if (!unsent.has(message.key)) send(message);
}

/** Another tab has started or left the conversation, and a browser has only one. */
function follow(token) {
  if ((token ?? undefined) === connection.token) return;
  if (connection.token) discardUnsent();
  disconnect();
  resume(token);
  noteWhatIsRead();
}

function join() {
  joining ??= connection.register().then(
    (token) => {
      keepToken(token);
      connection.open(token);
      return greet();
    },
    (refusal) => {
      joining = undefined;
      view.notice(explain(refusal));
      throw refusal;
    },
  );
  return joining;
}

const greet = () => connection.send({ key: "greeting", greet: true, language: ownLanguage }).catch(() => {});

function disconnect() {
  connection.close();
  [joining, readId] = [undefined, 0];
  view.update([], [], {});
  for (const id of ["draft", "spoken"]) byId(id).replaceChildren();
}

function startAgain() {
  disconnect();
  keepToken(null);
  opened();
}

function opened() {
  if (isOpen) join().catch(() => {}); // The notice says why, and the next message tries again.
  noteWhatIsRead();
}

function send(fields) {
  const message = { key: newKey(), language: ownLanguage, ...fields };
  const node = view.unsent(message);
  const entry = { message, node, isRefused: false };
  unsent.set(message.key, entry);
  keepUnsent();
  sending = sending.then(async () => {
    try {
      const file = message.file && (await contentsOf(message.file));
      if (unsent.has(message.key)) await join();
      if (unsent.has(message.key)) await connection.send({ ...message, file });
    } catch (refusal) {
      const canRetry = !["empty", "too_large", "unreadable"].includes(refusal.key);
      const remove = () => dropUnsent(message.key);
      entry.isRefused = true;
      view.refused(node, explain(refusal), canRetry ? { retry: () => send(message), remove } : { remove });
    }
  });
}

/** Reads a file before it is sent, because `fetch` reports an unreadable one as a lost connection. */
async function contentsOf(picked) {
  const file = await shrunk(picked);
  if (file.size > config.megabytes * 2 ** 20) throw new Refusal({ error: "too_large" });
  try {
    return new File([await file.arrayBuffer()], file.name);
  } catch {
    throw new Refusal({ error: "unreadable" });
  }
}

/**
 * What is unsent survives a reload, and a move to another page of the site. Of a file, only the
 * name does, so that the visitor is asked to attach it again.
 */
function keepUnsent() {
  const messages = [...unsent.values()].map(({ message }) => ({ ...message, file: message.file && { name: message.file.name } }));
  const kept = { owner: connection.token?.slice(0, 8), messages, typed: byId("text").value };
  isEmbedded ? tellSite({ kept }) : stored("sessionStorage", kept);
}

/** The next person at this device must find nothing that the last one wrote. */
function discardUnsent() {
  [...unsent.keys()].forEach(dropUnsent);
  clearComposer();
}

function dropUnsent(key) {
  unsent.get(key)?.node.remove();
  if (unsent.delete(key)) keepUnsent();
}

/** Returns whether all of the visitor's own messages have gone, as they do after /forget. */
function isErased(ids) {
  const own = [...view.shown.values()].filter(({ message }) => message.mine);
  return own.length > 0 && !own.some(({ message }) => ids.includes(message.id));
}

function receive(frame) {
  if (frame.ids) {
    view.translate(frame.messages.findLast((each) => each.language)?.language);
    if (isErased(frame.ids)) unsent.forEach(({ isRefused }, key) => isRefused && dropUnsent(key));
    view.update(frame.messages, frame.ids, { isNews: !frame.first });
    frame.messages.forEach((each) => dropUnsent(each.key));
    if (frame.first && !frame.ids.length) greet();
    readId = frame.first ? frame.read : Math.max(readId, frame.read);
    noteWhatIsRead();
  }
  if ("draft" in frame || frame.first) view.draft(frame.draft);
}

function noteWhatIsRead() {
  let unread = [...view.shown.values()]
    .map((each) => each.message)
    .filter((each) => each.id > readId && !each.mine && !each.status);
  if (unread.length && isOpen && !document.hidden) {
    connection.markRead((readId = Math.max(...unread.map((each) => each.id))));
    unread = [];
  }
  document.title = unread.length ? `(${unread.length}) ${view.name}` : view.name;
  tellSite({ unread: unread.length });
}

function setReply(message) {
  replyTo = message?.id;
  Object.assign(byId("quote"), { hidden: !message, textContent: `✕ ${message?.text}` });
  byId("text").focus();
}

function fitText() {
  byId("text").style.height = "auto";
  byId("text").style.height = `${byId("text").scrollHeight}px`;
}

function clearComposer() {
  attached.clear();
  view.tray(attached);
  byId("text").value = "";
  fitText();
  keepUnsent();
}

function attach(files) {
  for (const file of files) attached.add(file);
  view.tray(attached);
  takeFocus();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("text").value.trim();
  if ([...text].length > config.characters) return view.notice(view.text("too_long"));
  if (byId("notice").textContent === view.text("too_long")) view.notice("");
  const messages = [...attached].map((file) => ({ file }));
  if (text && (!messages.length || text.length > LONGEST_CAPTION)) messages.push({});
  if (text) messages.at(-1).text = text.toWellFormed?.() ?? text;
  for (const message of messages) send({ ...message, reply_to: replyTo });
  clearComposer();
  setReply(undefined);
};
byId("text").oninput = () => {
  fitText();
  keepUnsent();
};
byId("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("text").onpaste = ({ clipboardData }) => {
  // A word processor copies text together with a picture of it.
  if (!clipboardData.getData("text/plain")) attach(clipboardData.files);
};
byId("attach").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("chat").classList.toggle("dropping", type === "dragover");
    if (type === "drop") attach(event.dataTransfer.files);
  });
}
byId("quote").onclick = () => setReply(undefined);
byId("more").hidden = Boolean(config.token);
byId("menu").onclick = ({ target }) => {
  byId("menu").hidePopover();
  if (target.dataset.command) send({ text: target.dataset.command });
  if (target.id === "leave" && confirm(view.text("leave_warning"))) {
    discardUnsent();
    startAgain();
  }
};
byId("close").hidden = !isEmbedded;
byId("close").onclick = () => tellSite({ close: true });
addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !byId("menu").matches(":popover-open")) tellSite({ close: true });
});
document.addEventListener("visibilitychange", noteWhatIsRead);

addEventListener("message", ({ source, origin, data }) => {
  if (source !== parent || ![location.origin, ...config.sites].includes(origin)) return;
  if (typeof data?.say === "string") send({ text: data.say });
  if (site && data?.token !== undefined) return follow(data.token);
  if (typeof data?.open !== "boolean" || !(site || "token" in data)) return;
  const isFirst = !site;
  [site, isOpen] = [origin, data.open];
  if (isFirst) resume(data.token, data.kept);
  if (isOpen && data.focus) takeFocus();
  opened();
});

if (isEmbedded) {
  parent.postMessage({ ready: true }, "*");
} else {
  resume(config.token ?? stored("localStorage"), stored("sessionStorage"));
  if (parent === window) takeFocus();
  opened();
  const check = () => follow(config.token ?? stored("localStorage"));
  addEventListener("storage", ({ key, storageArea }) => storageArea === localStorage && [storageKey, null].includes(key) && check());
  addEventListener("pageshow", ({ persisted }) => persisted && check());
}

// Puts the chat bubble on a shop's site. The chat itself is /chat, in a frame that is loaded only
// for a visitor who opens it or has a conversation. The server calls this function with `config`.
function widget(config) {
  const script = document.currentScript;
  const page = new URL("chat", script.src);
  if (![page.origin, ...config.sites].includes(location.origin)) {
    console.error(`Sportello: add ${location.origin} to SPORTELLO_WEB_SITES to show the chat.`);
    return;
  }
  if (window.sportello?.open) return;

  const language = [script.dataset.language, ...navigator.languages, document.documentElement.lang]
    .map((tag) => tag?.toLowerCase().split("-")[0])
    .find((code) => Object.hasOwn(config.texts, code)) ?? "en";
  const say = (key) => config.texts[language][key];
  const phone = matchMedia("(max-width: 520px), (max-height: 480px)");
  const side = script.dataset.side === "left" ? "left" : "right";

  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { all: initial !important; }
    button, dialog { position: fixed; z-index: 2147483000; border: 0; padding: 0; margin: 0; }
    button {
      bottom: 20px; ${side}: 20px; width: 58px; height: 58px; border-radius: 50%;
      display: grid; place-items: center; cursor: pointer; transition: transform .15s;
      background: ${config.color}; color: ${config.ink};
      box-shadow: 0 2px 6px #0002, 0 8px 24px #0003;
    }
    button:hover { transform: scale(1.06); }
    button:focus-visible { outline: 2px solid #fff; box-shadow: 0 0 0 5px #111; }
    svg { width: 28px; fill: none; stroke: currentColor; stroke-width: 2;
          stroke-linecap: round; stroke-linejoin: round; }
    span {
      position: absolute; top: -3px; right: -3px; min-width: 22px; padding: 0 6px;
      box-sizing: border-box; border-radius: 11px; background: #d92d20; color: #fff;
      font: 600 12px/22px system-ui, sans-serif; box-shadow: 0 0 0 2px #fff;
    }
    span:empty { display: none; }
    dialog {
      inset: auto; bottom: 92px; ${side}: 20px; width: 400px; height: min(680px, 100dvh - 112px);
      max-width: none; max-height: none; overflow: hidden; border-radius: 18px;
      color-scheme: light dark; box-shadow: 0 0 0 1px #8882, 0 12px 48px #0004;
      animation: rise .18s ease-out;
    }
    dialog:modal { inset: 0; width: 100%; height: var(--visible, 100dvh); border-radius: 0; }
    iframe { display: block; width: 100%; height: 100%; border: 0; }
    @keyframes rise { from { opacity: 0; transform: translateY(12px); } }
    @media (prefers-reduced-motion) { * { animation: none !important; transition: none !important; } }
    @media print { button, dialog { display: none; } }
  `);
  const BUBBLE = "M7 4h10a4 4 0 0 1 4 4v5a4 4 0 0 1-4 4h-5l-5 4v-4a4 4 0 0 1-4-4V8a4 4 0 0 1 4-4z";
  const CHEVRON = "m6 9 6 6 6-6";
  const LOAD_MS = 30_000;

  const host = document.createElement("sportello-chat");
  const root = host.attachShadow({ mode: "open" });
  root.adoptedStyleSheets = [styles];
  const add = (parent, tag) => parent.appendChild(document.createElement(tag));
  const draw = (parent, tag) =>
    parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  const button = add(root, "button");
  const icon = draw(draw(button, "svg"), "path");
  const badge = add(button, "span");
  const panel = add(root, "dialog");
  icon.parentNode.setAttribute("viewBox", "0 0 24 24");
  button.lang = panel.lang = language;
  panel.ariaLabel = config.name || say("title");
  let frame, giveUp, isReady, unread = 0;

  // The site keeps the token and what is unsent, because browsers refuse a foreign frame's storage.
  const key = `sportello:${page}`;
  function stored(area, value, name = key) {
    try {
      if (value === undefined) return window[area].getItem(name);
      value ? window[area].setItem(name, value) : window[area].removeItem(name);
    } catch {
      return null; // Storage is turned off, so the chat lasts as long as the page.
    }
  }

  const state = () => ({ open: panel.open, focus: root.activeElement === frame });
  const tell = (news) => frame?.contentWindow?.postMessage(news, page.origin);

  function load() {
    if (frame) return;
    const src = `${page}?embedded&language=${language}`;
    frame = Object.assign(add(panel, "iframe"), { title: panel.ariaLabel, src });
    // A frame that failed has no close button, and on a phone it covers the site.
    giveUp = setTimeout(() => {
      toggle(false);
      frame.remove();
      frame = undefined;
    }, LOAD_MS);
  }

  function refresh() {
    const count = panel.open ? 0 : unread;
    icon.setAttribute("d", panel.open ? CHEVRON : BUBBLE);
    badge.textContent = count > 9 ? "9+" : count || "";
    button.ariaExpanded = panel.open;
    button.ariaLabel = count
      ? say("open_unread").replace("{count}", count)
      : say(panel.open ? "close" : "open");
  }

  function toggle(open, { focus = true } = {}) {
    if (open === panel.open) return;
    if (open) {
      load();
      if (phone.matches) panel.showModal();
      else panel.open = true;
    } else {
      panel.close();
    }
    if (focus) (open ? frame : button).focus();
    changed();
  }

  function changed() {
    stored("sessionStorage", panel.open ? "open" : "");
    tell(state());
    refresh();
  }

  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame?.contentWindow || origin !== page.origin) return;
    if (data.ready) {
      clearTimeout(giveUp);
      isReady = true;
      const kept = JSON.parse(stored("sessionStorage", undefined, `${key}:unsent`));
      tell({ token: stored("localStorage"), kept, ...state() });
    }
    if (data.kept) stored("sessionStorage", JSON.stringify(data.kept), `${key}:unsent`);
    if ("token" in data) stored("localStorage", data.token);
    if ("unread" in data) unread = data.unread;
    if (data.close) toggle(false);
    refresh();
  });
  // Another tab has started or left the conversation, perhaps while this page was in the history.
  function follow() {
    if (stored("localStorage")) load();
    if (isReady) tell({ token: stored("localStorage") });
  }
  addEventListener("storage", (event) => [key, null].includes(event.key) && follow());
  addEventListener("pageshow", ({ persisted }) => persisted && follow());
  // A phone's keyboard covers the page instead of making it shorter.
  window.visualViewport?.addEventListener("resize", ({ target }) => {
    panel.style.setProperty("--visible", `${target.height * target.scale}px`);
  });
  phone.addEventListener("change", () => {
    if (panel.open) [false, true].forEach((open) => toggle(open));
  });
  panel.addEventListener("close", changed);
  button.addEventListener("click", () => toggle(!panel.open));
  window.sportello = { open: () => toggle(true), close: () => toggle(false) };

  function start() {
    document.body.append(host);
    if (stored("localStorage")) load();
    if (stored("sessionStorage") && !phone.matches) toggle(true, { focus: false });
    refresh();
  }
  document.body ? start() : addEventListener("DOMContentLoaded", start);
}

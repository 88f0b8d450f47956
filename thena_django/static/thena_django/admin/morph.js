// Makes an element match a newer copy with the fewest changes, so that focus, selected text,
// scroll positions, typed text and opened panels all survive an update.
"use strict";
{
  const keyOf = (node) => {
    if (node.nodeType !== Node.ELEMENT_NODE) return "";
    // Django's rows have no id, but each links to its own page.
    const link = node.tagName === "TR" && node.querySelector(":scope > th > a");
    return node.getAttribute("id") || node.dataset.key || (link && link.getAttribute("href")) || "";
  };

  const belongsToViewer = (element, name) => name === "open" && element.tagName === "DETAILS";

  const copyAttributes = (old, next) => {
    for (const name of old.getAttributeNames()) {
      if (!next.hasAttribute(name) && !belongsToViewer(old, name)) old.removeAttribute(name);
    }
    for (const { name, value } of next.attributes) {
      if (old.getAttribute(name) !== value && !belongsToViewer(old, name)) {
        old.setAttribute(name, value);
      }
    }
  };

  // Each new child with the old one that it updates, if there is one.
  const pairChildren = (old, next) => {
    const waiting = new Map();
    const identity = (node) => `${node.nodeName} ${keyOf(node)}`;
    for (const child of old.childNodes) {
      if (!waiting.has(identity(child))) waiting.set(identity(child), []);
      waiting.get(identity(child)).push(child);
    }
    return [...next.childNodes].map((child) => [waiting.get(identity(child))?.shift(), child]);
  };

  const morph = (old, next, keepsOrder) => {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== next.data) old.data = next.data;
      return;
    }
    if (old.isEqualNode(next)) return;
    copyAttributes(old, next);
    const pairs = pairChildren(old, next);
    for (const [kept, child] of pairs) if (kept) morph(kept, child, keepsOrder);
    if (!keepsOrder(old)) arrange(old, pairs.map(([kept, child]) => kept ?? child));
  };

  // Only elements keep their place: one that is moved loses its focus, and text has none to lose.
  const arrange = (parent, wanted) => {
    const staying = new Set(wanted);
    for (const child of [...parent.childNodes]) if (!staying.has(child)) child.remove();
    let cursor = parent.firstChild;
    for (const child of wanted) {
      const isInPlace = child.parentNode === parent && child.nodeType === Node.ELEMENT_NODE;
      while (isInPlace && cursor && cursor.nodeType !== Node.ELEMENT_NODE) cursor = cursor.nextSibling;
      if (child === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(child, cursor);
    }
  };

  window.thena = { ...window.thena, morph };
}

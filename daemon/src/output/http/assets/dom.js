// Text reaches the page only through `textContent`, so users' names are never parsed as markup.

/** The width in pixels that a character of an axis label is given. */
export const CHARACTER_WIDTH = 9;
export const FONT_FAMILY = "system-ui, sans-serif";

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 * @returns {HTMLElement}
 */
export function findElement(selector, parent = document) {
  const element = parent.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * @param {string} tag
 * @param {string | Node[]} [content]
 * @param {string} [className]
 */
export function createElement(tag, content = "", className = "") {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...(typeof content === "string" ? [content] : content));
  return element;
}

/** @param {string} selector Selects a template with one root element. */
export function cloneTemplate(selector) {
  const { content } = /** @type {HTMLTemplateElement} */ (findElement(selector));
  return findElement("*", document.importNode(content, true));
}

/**
 * Does not replace unchanged text, so that it can be selected while the page is live.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Sets the text, and hides the element if it is empty.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showMessage(element, text) {
  element.hidden = text === "";
  setText(element, text);
}

/**
 * Does not replace equal children, so that they keep focus and selection.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function setChildren(parent, children) {
  const old = [...parent.children];
  if (old.length === children.length && children.every((child, index) => child.isEqualNode(old[index]))) return;
  const focused = document.activeElement;
  parent.replaceChildren(...children);
  if (focused instanceof HTMLElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** @typedef {{severity: string, text: string}} Status */

/**
 * @param {HTMLElement} element
 * @param {Status} status
 */
export function showStatus(element, status) {
  element.dataset.severity = status.severity;
  setText(element, status.text);
  return element;
}

/**
 * Positions a read-out beside the cursor, within its parent.
 * @param {HTMLElement} element
 * @param {string[]} lines
 * @param {number} cursorLeft In pixels.
 */
export function showReadout(element, lines, cursorLeft) {
  showMessage(element, lines.join("\n"));
  const maxLeft = (element.parentElement?.clientWidth ?? 0) - element.offsetWidth;
  element.style.left = `${cursorLeft + 12 < maxLeft ? cursorLeft + 12 : Math.max(0, cursorLeft - 12 - element.offsetWidth)}px`;
}

/** @type {Map<string, string>} */
const colorCache = new Map();

/** Must be called when the theme changes. */
export function clearColorCache() {
  colorCache.clear();
}

/**
 * Returns a colour of the current theme in a format that a canvas accepts.
 * @param {string} name A CSS custom property, without the dashes.
 * @param {number} [opacity]
 */
export function getColor(name, opacity = 1) {
  let color = colorCache.get(name);
  if (!color) {
    document.head.style.color = `var(--${name})`;
    color = getComputedStyle(document.head).color;
    colorCache.set(name, color);
  }
  return color.replace(")", `, ${opacity})`);
}

// Views describe the whole page anew for each answer, and patch changes only what differs.
// So focus, selection, scrolling and typing outlast an update, and text can never become markup.

const SVG = 'http://www.w3.org/2000/svg';

// h describes an element, as in h('a.name', {href}, 'text'). The properties may be left out. Beside attributes they are
// key (its identity among its siblings), style, on… (handlers), and tip (a function that describes its tooltip).
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  return new Described(tag || 'div', {...props, class: [...classes, props.class].filter(Boolean).join(' ')}, flat(rest));
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, {tag, props, children});
  }
}

// Whatever is not an element is text. What is absent keeps its place, so that its siblings keep theirs.
function flat(children) {
  return children.flat(Infinity).map(c => c instanceof Described ? c : String(c === false ? '' : c ?? ''));
}

export function patch(parent, ...described) {
  const focused = document.activeElement;
  patchChildren(parent, flat(described));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({preventScroll: true}); // it was moved
}

function patchChildren(parent, children) {
  const old = new Map([...parent.childNodes].map(node => [node.identity, node]));
  let place = 0;
  const nodes = children.map(child => {
    const key = child.props?.key, identity = `${child.tag} ${key === undefined ? place++ : `=${key}`}`;
    if (child === '') return null;
    const node = old.get(identity) ?? Object.assign(create(parent, child), {identity});
    old.delete(identity);
    if (child instanceof Described) update(node, child);
    else if (node.data !== child) retype(node, child);
    return node;
  }).filter(Boolean);
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Appending keeps a selection in output that grows.
function retype(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.textContent = text;
}

function create(parent, {tag}) {
  if (!tag) return document.createTextNode('');
  return tag === 'svg' || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(element, {props, children}) {
  const old = element.props ?? {};
  element.props = props;
  patchChildren(element, children);
  for (const name in {...old, ...props}) {
    const value = props[name];
    if (value === old[name] || name === 'key' || name === 'tip') continue;
    if (name === 'style') {
      for (const key in {...old.style, ...value}) if (value?.[key] !== old.style?.[key]) element.style.setProperty(key, value?.[key] ?? '');
    } else if (name.startsWith('on')) {
      element[name] = value;
    } else if (name === 'value' && element.localName !== 'option') {
      if (element.localName === 'select' || element !== document.activeElement) element.value = value;
    } else if (value === undefined || value === false || value === '' && name === 'class') {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value);
    }
  }
}

// The one tooltip. It shows the tip of whatever is under the pointer or has the keyboard's focus.

import {h, patch} from './dom.js';
import {local} from './format.js';

const box = document.getElementById('tip');
let pointer, focused;

function owner(element) {
  while (element && !element.props?.tip) element = element.parentElement;
  return element;
}

export function refreshTip() {
  const element = owner(pointer ? document.elementFromPoint(pointer.x, pointer.y) : focused?.isConnected ? focused : null);
  box.hidden = !element;
  if (!element) return;
  patch(box, element.props.tip());
  const gap = 14, {left, top, bottom} = element.getBoundingClientRect(), at = pointer ?? {x: left, y: bottom - 8};
  const fits = at.y + gap + box.offsetHeight < innerHeight;
  box.style.left = `${Math.max(4, Math.min(at.x + gap, document.documentElement.clientWidth - box.offsetWidth - 8))}px`;
  box.style.top = `${Math.max(4, fits ? at.y + gap : (pointer?.y ?? top) - gap - box.offsetHeight)}px`;
}

function follow(newPointer, newFocus) {
  [pointer, focused] = [newPointer, newFocus];
  refreshTip();
}

addEventListener('pointermove', e => follow({x: e.clientX, y: e.clientY}));
addEventListener('focusin', e => e.target.matches(':focus-visible') && follow(null, e.target));
addEventListener('focusout', () => follow(pointer));
addEventListener('keydown', e => e.key === 'Escape' && follow());
addEventListener('scroll', refreshTip, {capture: true, passive: true});
document.documentElement.addEventListener('pointerleave', () => follow());

// facts lists pairs of a term and its value, and leaves out those that have none.
export function facts(...pairs) {
  return h('dl.facts', pairs.filter(pair => pair && (pair[1] || pair[1] === 0)).map(([term, value]) => h('', {key: term}, h('dt', term), h('dd', value))));
}

export const tip = (title, pairs, note) => [h('strong', title), facts(...pairs), note && h('p', local(note))];

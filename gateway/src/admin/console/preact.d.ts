// The part of Preact that the console uses.

export interface VNode {
  type: unknown;
}
export function h(tag: string, attributes: object, ...children: unknown[]): VNode;
export function render(node: VNode, parent: Element): void;

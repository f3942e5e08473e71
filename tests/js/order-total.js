// The benchmark's rule in JavaScript. Its amounts are whole cents.

import { allow, deny } from "ordergate";

export function check(request, config) {
  const { items, total } = request.json();
  if (items.reduce((sum, item) => sum + item.qty * item.price, 0) !== total) {
    return deny(422, "total-mismatch", "The total is not the sum of qty * price.");
  }
  return total > config.max_total ? deny(422, "total-too-high", "The total is too high.") : allow();
}

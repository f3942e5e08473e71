// Prints the headers with which each provider's own library signs a body at a time.

import { sign } from "@octokit/webhooks-methods";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";

const [secret, payload, seconds] = process.argv.slice(2);
const timestamp = Number(seconds);
const stripe = Stripe.webhooks.generateTestHeaderString({ payload, secret, timestamp });
const headers = {
  stripe: { "Stripe-Signature": stripe },
  github: { "X-Hub-Signature-256": await sign(secret, payload) },
  "standard-webhooks": {
    "webhook-id": "msg_1",
    "webhook-timestamp": seconds,
    "webhook-signature": new Webhook(secret).sign("msg_1", new Date(timestamp * 1000), payload),
  },
};
console.log(JSON.stringify(headers));

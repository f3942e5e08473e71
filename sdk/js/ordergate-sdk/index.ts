// Write ordergate plugins in JavaScript or TypeScript.
//
// A plugin is a module that exports `check`, and perhaps `configure` and `answer`: see `Plugin`. It
// runs in QuickJS, with no Node.js, no browser and no `await`. Every call to the gateway returns
// when it is done.

export { HostError, http, log, now, random, storage } from "./capabilities";
export { Answer, Reply, Request } from "./messages";
export type { Plugin } from "./run";
export { bytes, text } from "./text";
export { allow, badRequest, Changes, deny, page, unchanged, Verdict } from "./verdict";

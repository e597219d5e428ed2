export { Client, chain } from "./client.js";
export { RestrideError } from "./errors.js";
/** The contract's messages and enums, and its stock stubs. */
export * as pb from "./gen/index.restride.v1.js";
export type { Init } from "./messages.js";
export type { CallOptions, ClientOptions, StreamOptions, TlsOptions, Upload } from "./options.js";
export { map, parseRecipe } from "./recipes.js";
export type { Result } from "./result.js";
export { file, picture, tensor } from "./sources.js";

// Makes a module of the descriptors on its input, since a bundler would leave a data file behind.
import { writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";

const encoded = (await buffer(process.stdin)).toString("base64");
if (!encoded) throw new Error("there are no descriptors on the input");
writeFileSync("src/gen/descriptors.ts", `export const DESCRIPTORS: string = "${encoded}";\n`);

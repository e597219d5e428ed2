import { fromJsonString, toBinary } from "@bufbuild/protobuf";
import { invalid } from "./errors.js";
import * as pb from "./gen/index.restride.v1.js";
import { complete, type Init, schemaOf } from "./messages.js";

/**
 * Reads a recipe's JSON. Bytes are UTF-8, or with a byte-order mark UTF-16. It refuses a step or
 * field that it does not know. The server checks the values.
 */
export function parseRecipe(json: string | Uint8Array): pb.Recipe {
  if (typeof json !== "string" && !(json instanceof Uint8Array)) {
    throw invalid("the recipe must be JSON, in a string, Uint8Array or Buffer");
  }
  const text = typeof json === "string" ? json.replace(/^\uFEFF/, "") : decode(json);
  const schema = schemaOf(pb.Recipe);
  try {
    // The generated fromJSON would drop what it does not know.
    return pb.Recipe.decode(toBinary(schema, fromJsonString(schema, text)));
  } catch (error) {
    throw invalid(`the recipe is not valid: ${(error as Error).message}`);
  }
}

/** It drops the byte-order mark. */
function decode(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString("hex");
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}

/**
 * The batch that applies each recipe to each picture, with the draws of its seed. It has a result
 * for each recipe, and with masks then one for each recipe's masks. A mask keeps its file's own
 * numbers, unless its source names a mode. The batch's `map` has the other settings.
 */
export function map(
  recipes: readonly Init<pb.Recipe>[],
  pictures: readonly Init<pb.Source>[],
  seeds: readonly (number | bigint)[],
  masks: readonly Init<pb.Source>[] = [],
): Init<pb.Batch> & { map: Init<pb.Mapping> } {
  if (![recipes, pictures, seeds, masks].every(Array.isArray)) {
    throw invalid("the recipes, the pictures, the seeds and any masks must be arrays");
  }
  const count = pictures.length;
  if (seeds.length !== count) {
    throw invalid(`there are ${count} pictures and ${seeds.length} seeds; each needs one`);
  }
  if (masks.length !== 0 && masks.length !== count) {
    throw invalid(
      `there are ${count} pictures and ${masks.length} masks; each needs one, or none does`,
    );
  }
  const samples = Array.from(seeds, (seed, i) => {
    // The generated code would take a missing one as 0.
    if (typeof seed !== "bigint" && !Number.isInteger(seed)) {
      throw invalid(`seeds[${i}] is ${String(seed)}; it must be an integer`);
    }
    const mask = masks.length > 0 ? { source: count + i } : undefined;
    return { picture: { source: i }, mask, seed };
  });
  return { sources: [...pictures, ...masks.map(asMask)], map: { recipes, samples } };
}

function asMask(given: Init<pb.Source>, place: number): pb.Source {
  const source = complete(pb.Source, given, `masks[${place}]`);
  if (source.file) source.file.picture = unchangedByDefault(source.file.picture);
  if (source.picture) source.picture.options = unchangedByDefault(source.picture.options);
  return source;
}

function unchangedByDefault(options: pb.PictureOptions | undefined): pb.PictureOptions {
  const mode = options?.mode || pb.PictureMode.PICTURE_MODE_UNCHANGED;
  return pb.PictureOptions.create({ ...options, mode });
}

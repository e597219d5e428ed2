import { createFileRegistry, type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { encoding, invalid } from "./errors.js";
import { DESCRIPTORS } from "./gen/descriptors.js";

/** A message as a caller writes it: any field may be left out, and an int64 may be a number. */
export type Init<T> = T extends bigint
  ? bigint | number
  : T extends Uint8Array | string | number | boolean | undefined
    ? T
    : T extends (infer Item)[]
      ? readonly Init<Item>[]
      : { [Field in keyof T]?: Init<T[Field]> };

const CONTRACT = createFileRegistry(
  fromBinary(FileDescriptorSetSchema, Buffer.from(DESCRIPTORS, "base64")),
);

/** What the generated code does not know of a message, such as which fields exclude each other. */
export function schemaOf(type: { $type: string }): DescMessage {
  return CONTRACT.getMessage(type.$type) as DescMessage;
}

/** Returns a complete message, which shares only its bytes with `given`. */
export function complete<T>(
  type: { $type: string; fromPartial(given: never): T },
  given: Init<NoInfer<T>>,
  name: string,
): T {
  const message = encoding(() => type.fromPartial(given as never));
  checkNothingIsLost(given, message, name, schemaOf(type));
  return message;
}

/** The generated code drops or garbles these mistakes, which would give a wrong answer. */
function checkNothingIsLost(given: unknown, kept: unknown, path: string, schema?: DescMessage) {
  if (isObject(kept) && given !== undefined && !isObject(given)) {
    throw invalid(
      `${path} is ${String(given)}; it must be ${Array.isArray(kept) ? "a list" : "an object"}`,
    );
  }
  if (!isObject(given) || !isObject(kept) || given instanceof Uint8Array) return;
  if (given === kept) throw invalid(`${path} has the wrong type; bytes must be a Uint8Array`);
  if (Array.isArray(kept)) {
    // Lists of numbers can be long, and have no fields.
    if (!isObject(kept[0])) return;
    for (const [i, item] of kept.entries()) {
      checkNothingIsLost(given[i], item, `${path}[${i}]`, schema);
    }
    return;
  }
  const fields = Object.keys(given).filter((field) => given[field] !== undefined);
  for (const field of fields) {
    if (!(field in kept)) {
      throw invalid(`${path} has no field ${field}; it has ${Object.keys(kept).join(", ")}`);
    }
    checkNothingIsLost(
      given[field],
      kept[field],
      `${path}.${field}`,
      schema?.field[field]?.message,
    );
  }
  for (const oneof of schema?.oneofs ?? []) {
    const choices = fields.filter((f) => schema?.field[f]?.oneof === oneof && given[f] !== null);
    if (choices.length > 1) {
      throw invalid(`${path} has ${choices.join(" and ")}; it takes only one of them`);
    }
  }
}

function isObject(value: unknown): value is Record<string | number, unknown> {
  return typeof value === "object" && value !== null;
}

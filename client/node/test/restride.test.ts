// What is particular to Node. The tests in tests/conformance make the calls.
import assert from "node:assert/strict";
import { mkdtempSync, rmdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { Client, file, map, parseRecipe, pb, tensor } from "../src/index.js";
import { Result } from "../src/result.js";

const folder = mkdtempSync(join(tmpdir(), "restride-"));
const client = new Client(`unix:${folder}/absent`);
after(() => {
  client.close();
  rmdirSync(folder);
});

test("every typed array goes both ways", () => {
  for (const [name, values, hex] of [
    ["INT8", Int8Array.of(-2), "fe"],
    ["INT16", Int16Array.of(-2), "feff"],
    ["INT32", Int32Array.of(-2), "feffffff"],
    ["INT64", BigInt64Array.of(-2n), "feffffffffffffff"],
    ["UINT8", Uint8Array.of(1), "01"],
    ["UINT16", Uint16Array.of(7, 1).subarray(1), "0100"],
    ["UINT32", Uint32Array.of(1), "01000000"],
    ["UINT64", BigUint64Array.of(1n), "0100000000000000"],
    ["FLOAT32", Float32Array.of(1), "0000803f"],
    ["FLOAT64", Float64Array.of(1), "000000000000f03f"],
  ] as const) {
    const data = new Uint8Array(Buffer.from(hex, "hex"));
    const spec = { dtype: pb.Dtype[`DTYPE_${name}`], shape: [1n] };
    assert.deepEqual(tensor(values, [1]).tensor, { ...spec, data });
    const result = new Result(spec);
    result.data.set(data);
    assert.deepEqual(result.values(values.constructor as never), values);
  }
});

test("other dtypes come as bits or pairs", () => {
  const half = pb.Dtype.DTYPE_FLOAT16;
  assert.equal(tensor(Uint16Array.of(0x3c00), [], half).tensor?.dtype, half);
  assert.equal(new Result({ dtype: half, shape: [3n] }).values(Uint16Array).length, 3);
  const complex = new Result({ dtype: pb.Dtype.DTYPE_COMPLEX64, shape: [3n] });
  assert.equal(complex.values(Float32Array).length, 6);
  assert.throws(() => complex.values(Int32Array), /DTYPE_COMPLEX64, which cannot be read as Int32/);
});

test("what the generated code would drop or garble is refused", async () => {
  const mistakes: [object, object, RegExp][] = [
    [file("x"), { resize: { antiAlias: false } }, /operations\[0].resize has no field antiAlias/],
    [file("x"), { cast: {}, reverse: {} }, /operations\[0] has cast and reverse/],
    [file("x"), { rescale: 0.5 }, /operations\[0].rescale is 0.5; it must be an object/],
    [file("x"), { slice: { expression: "0", window: {} } }, /slice has expression and window/],
    [{ tensor: { data: Float32Array.of(1) } }, { reverse: {} }, /data .* must be a Uint8Array/],
  ];
  for (const [source, operation, message] of mistakes) {
    await assert.rejects(client.transform(source, [operation]), {
      code: "INVALID_ARGUMENT",
      message,
    });
  }
  assert.throws(() => tensor([1, 2] as never, [2]), /must be a typed array/);
});

test("a recipe may be text, and its mistakes are refused as an object too", async () => {
  const recipe = parseRecipe('\uFEFF{"steps": [{"flip": {"vertical": true}}]}');
  assert.deepEqual(recipe, pb.Recipe.create({ steps: [{ flip: { vertical: true } }] }));
  assert.throws(() => parseRecipe({ steps: [] } as never), /must be JSON, in a string/);
  const mistakes: [object, RegExp][] = [
    [{ sparkle: {} }, /steps\[0] has no field sparkle/],
    [{ chance: 0.5, flip: {}, invert: {} }, /steps\[0] has flip and invert/],
    [{ hue: { constant: 0, uniform: {} } }, /steps\[0].hue has constant and uniform/],
  ];
  for (const [step, message] of mistakes) {
    const batch = map([{ steps: [step] }], [file("x")], [0]);
    await assert.rejects(client.transformBatch(batch), { code: "INVALID_ARGUMENT", message });
  }
  assert.throws(() => map(recipe as never, [file("x")], [0]), /must be arrays/);
  assert.throws(() => map([recipe], [file("x")], new Array(1)), /seeds\[0] is undefined/);
  assert.throws(() => map([recipe], [file("x")], [0.5]), /seeds\[0] is 0.5; it must be an integer/);
});

test("a signal's reason decides the code, and is the cause", async () => {
  const cause = new Error("enough");
  const aborted = client.listTensors({}, { signal: AbortSignal.abort(cause) });
  await assert.rejects(aborted, { name: "RestrideError", code: "CANCELLED", cause });
  const late = client.listTensors({}, { signal: AbortSignal.timeout(20) });
  await assert.rejects(late, { code: "DEADLINE_EXCEEDED" });
});

test("a request that cannot be encoded is refused, and not retried", async () => {
  const large = tensor(new Uint8Array(2 << 20), [2 << 20]);
  const refusal = { code: "INVALID_ARGUMENT", message: /^the request cannot be encoded: / };
  await assert.rejects(client.listTensors({ pageSize: 2 ** 31 }), refusal);
  for (const source of [file("x"), large]) {
    for (const shorter of [2n ** 63n, 1.5]) {
      await assert.rejects(client.transform(source, [{ resize: { shorter } }]), refusal);
    }
  }
});

test("text from a variable turns no protection off", () => {
  const connect = (options: object) => () => new Client("tensors.invalid:1", options);
  assert.throws(connect({ tls: "" }), /tls is empty/);
  assert.throws(connect({ token: "t", allowPlaintextToken: "false" }), /must be true or false/);
});

version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    strategy: all
    opt:
      - outputServices=grpc-js
      - forceLong=bigint # a number would round an int64 past 2^53
      - useOptionals=messages
      - esModuleInterop=true
      - importSuffix=.js

version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    opt:
      - outputServices=grpc-js
      - outputIndex=true
      - forceLong=bigint # a number would round an int64 past 2^53
      - outputTypeAnnotations=static-only # the name that finds a message's descriptor
      - useOptionals=messages
      - useExactTypes=false
      - esModuleInterop=true
      - importSuffix=.js

version: v2
clean: true
inputs:
  - directory: ../../proto
managed:
  enabled: true
  override:
    # The contract names no Go package. Put your own module's path here.
    - file_option: go_package_prefix
      value: example.com/restride/gen
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative

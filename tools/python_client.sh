# shellcheck shell=bash disable=SC2154 # tools/setup.sh sets $python
# The Python package's part of ./dev.

# Debian's protoc is old enough for its output to load in every protobuf that the package supports.
generate_python_stubs() {
  need_apt protobuf-compiler protobuf-compiler-grpc
  /usr/bin/protoc --proto_path=proto --python_out="$1" --pyi_out="$1" --grpc_out="$1" \
    --plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin proto/restride/v1/*.proto
  # Only one of the files has a service.
  find "$1/restride/v1" -name '*_pb2_grpc.py' ! -name 'service_*' -delete
  echo '"""The contract, as protoc generates it."""' >"$1/restride/v1/__init__.py"
}

stubs_python() {
  rm -rf client/python/src/restride/v1
  generate_python_stubs client/python/src
}

lint_python_client() {
  need_python python-client
  local fresh=build/python-client/stubs
  rm -rf "$fresh"
  mkdir -p "$fresh"
  generate_python_stubs "$fresh"
  if ! diff --recursive --brief --exclude=__pycache__ {"$fresh",client/python/src}/restride/v1; then
    echo "dev: the Python package's stubs are stale; run ./dev stubs" >&2
    return 1
  fi
  (cd client/python && "$python" -m mypy)
}

# Needs the server to be built. Arguments go to pytest, with paths relative to client/python.
test_python_client() {
  need_apt git openssl
  need_python python-client
  (cd client/python && run_pytest tests "$@")
}

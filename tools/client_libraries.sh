# shellcheck shell=bash
# The Go, Node and Java libraries and the contract's compatibility check. Sourced by ./dev after
# tools/setup.sh. Only Go's stubs are committed, because a Go module has no build step.
# shellcheck disable=SC2154 # tools/setup.sh sets $python

contract_image=proto/released.binpb

lint_contract() {
  need_buf
  buf breaking proto --against "$contract_image"
}

# Records the contract as it is now, which protects what was added to it.
update_contract_image() {
  need_buf
  buf build proto --exclude-source-info --output "$contract_image"
}

# with_go_flags COMMAND... gives an old Go the libraries that it can compile. From 1.21 on, Go
# fetches the toolchain that go.mod asks for.
with_go_flags() {
  if [[ $(go env GOVERSION) =~ ^go1\.(19|20) ]]; then
    GOFLAGS="$(go env GOFLAGS) -modfile=go1.19.mod" "$@"
  else
    "$@"
  fi
}

in_go_library() {
  with_go_flags env --chdir client/go "$@"
}

go_module() {
  sed -n 's/^module //p' "client/go/$1"
}

need_go_generators() {
  need_apt protobuf-compiler
  [[ -x build/tools/bin/protoc-gen-go && -x build/tools/bin/protoc-gen-go-grpc ]] && return
  need_go
  echo "dev: installing into build/tools: protoc-gen-go and protoc-gen-go-grpc"
  # Releases whose output compiles with Debian 12's Go as well as with the newest.
  GOBIN=$PWD/build/tools/bin go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.34.1
  GOBIN=$PWD/build/tools/bin go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.3.0
}

# generate_go_stubs DIRECTORY writes DIRECTORY/restridepb.
generate_go_stubs() {
  need_go_generators
  local out
  out=module=$(go_module go.mod):$1
  rm -rf "$1/restridepb"
  /usr/bin/protoc --proto_path=proto --go_out="$out" --go-grpc_out="$out" proto/restride/v1/*.proto
  # The line would differ on a system with another protoc.
  sed -i -E '/^\/\/ (\t|- )protoc +v/d' "$1"/restridepb/*.go
}

# The module's name is set in go.mod. Go has it in every import too, so a new name is copied here.
stubs_go() {
  local old new
  old=$(go_module go1.19.mod) new=$(go_module go.mod)
  if [[ $old != "$new" ]]; then
    grep -rlIF "$old" client/go proto docs/other-languages.md --exclude=go.mod |
      xargs sed -i "s|${old//./\\.}|$new|g"
  fi
  generate_go_stubs client/go
}

lint_go_stubs() {
  local fresh=build/go-client
  mkdir -p "$fresh"
  generate_go_stubs "$fresh"
  if ! diff --recursive --brief {"$fresh",client/go}/restridepb; then
    echo "dev: the Go module's stubs are stale; run ./dev stubs" >&2
    return 1
  fi
}

build_go_library() {
  in_go_library go build -o bin/ ./...
}

build_node_library() {
  [[ client/node/node_modules/.package-lock.json -nt client/node/package-lock.json ]] ||
    npm --prefix client/node ci --silent --no-audit --no-fund
  npm --prefix client/node run --silent build
}

# build_java_library GOAL... also writes the class path to a file, so that a test can start a JVM
# without Maven.
build_java_library() {
  # --quiet would hide the linters' findings, which are warnings.
  mvn --batch-mode --file client/java "$@" exec:exec \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dmaven.compiler.failOnWarning \
    -Dexec.executable=echo -Dexec.args=%classpath -Dexec.classpathScope=test \
    -Dexec.outputFile=target/classpath.txt
}

need_library_toolchains() {
  need_go
  need_go_generators
  need_node
  need_buf
  command -v javac >/dev/null || need_apt default-jdk-headless
  command -v mvn >/dev/null || need_apt maven
}

# Building is each language's type check.
lint_libraries() {
  need_library_toolchains
  lint_go_stubs
  in_go_library go vet ./...
  in_go_library gofmt -d . | diff /dev/null -
  build_node_library
  npm --prefix client/node run --silent lint
  build_java_library test-compile checkstyle:check
}

# test_libraries [PYTEST OPTIONS] needs the server, the command line and the Python stubs built.
test_libraries() {
  need_python test
  need_apt git openssl
  need_library_toolchains
  build_go_library
  in_go_library go test .
  build_node_library
  npm --prefix client/node run --silent test
  build_java_library test
  with_go_flags run_pytest tests/conformance "$@"
}

# shellcheck shell=bash
# The Go, Node and Java examples and the contract's compatibility check. Sourced by ./dev after
# tools/setup.sh. No stubs are committed: each build generates its own.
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

in_go_example() {
  with_go_flags env --chdir client/go "$@"
}

build_go_example() {
  in_go_example buf generate
  in_go_example go build -o bin/ ./...
}

build_node_example() {
  [[ client/node/node_modules/.package-lock.json -nt client/node/package-lock.json ]] ||
    npm --prefix client/node ci --silent --no-audit --no-fund
  npm --prefix client/node run --silent build
}

# build_java_example [MORE GOALS] also writes the class path to a file, so that a test can start a
# JVM without Maven.
build_java_example() {
  # --quiet would hide the linters' findings, which are warnings.
  mvn --batch-mode --file client/java test-compile exec:exec "$@" \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dmaven.compiler.failOnWarning \
    -Dexec.executable=echo -Dexec.args=%classpath -Dexec.classpathScope=test \
    -Dexec.outputFile=target/classpath.txt
}

need_example_toolchains() {
  need_go
  need_node
  need_buf
  command -v javac >/dev/null || need_apt default-jdk-headless
  command -v mvn >/dev/null || need_apt maven
}

# Building is each language's type check.
lint_examples() {
  need_example_toolchains
  build_go_example
  in_go_example go vet ./...
  in_go_example gofmt -d . | diff /dev/null -
  build_node_example
  npm --prefix client/node run --silent lint
  build_java_example checkstyle:check
}

# test_examples [PYTEST OPTIONS] needs the server, the command line and the Python stubs built.
test_examples() {
  need_python test
  need_example_toolchains
  build_go_example
  build_node_example
  build_java_example
  with_go_flags "$python" -m pytest tests/conformance "$@"
}

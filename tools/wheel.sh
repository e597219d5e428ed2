# shellcheck shell=bash disable=SC2154 # tools/setup.sh sets $python
# The wheels and the tar file.

cmd_wheel() {
  need_compiler
  need_python wheel
  local work=build/wheel
  rm -rf build/wheels "$work"/{plain,repaired}
  local pip_wheel=("$python" -m pip wheel --quiet --no-index --no-deps --no-build-isolation)
  echo "dev: building the programs in $work/cmake, which takes minutes the first time"
  # auditwheel would leave expat to the system, and one without Python may lack it.
  CMAKE_ARGS=-DEXPAT_LIBRARY=$(c++ -print-file-name=libexpat.a) \
    CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    "${pip_wheel[@]}" --wheel-dir "$work/plain" ./packaging
  "${pip_wheel[@]}" --wheel-dir build/wheels ./client/python
  # With lib/ beside bin/, the package's folder is also what the tar file needs.
  PATH=${python%/*}:$PATH auditwheel repair --lib-sdir /lib --zip-compression-level 0 \
    --wheel-dir "$work/repaired" "$work"/plain/*.whl
  "$python" tools/finish_wheel.py "$work"/repaired/*.whl build/wheels
  du --apparent-size --human-readable build/wheels/*
}

cmd_test-wheels() {
  need_apt openssl
  need_python test
  cmd_wheel
  "$python" -m pytest tests/deploy/test_{wheels,authorities,bare_roots}.py -m wheels "$@"
}

#!/usr/bin/env bash
# routes.sh ROUTE ARGUMENTS: uses Weft as a user would, from a folder outside the checkout. CXX names the compiler.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$here/trainer" "$here/consumer/distributed/ranks.cpp" "$here/consumer/onnx/imported.cpp" .

fail() {
  echo "$1" >&2
  exit 1
}

# expect WHAT TEXT PATTERN, and its opposite
expect() { [[ $2 =~ $3 ]] || fail "$1 should match '$3': $2"; }
refuse() { [[ ! $2 =~ $3 ]] || fail "$1 should not match '$3': $2"; }

# run_with PREFIX PROGRAM [ARGUMENTS]. Another Weft on this machine must not stand in for that of PREFIX.
run_with() {
  local library
  library=$(ldd "$2" | sed -n 's/.*libweft\.so.* => \(.*\) (.*/\1/p')
  [[ $(realpath "$library") == "$(realpath "$1")"/* ]] || fail "$2 loads $library, which is not under $1"
  "${@:2}"
}

# train_with_cmake PREFIX [OPTIONS]
train_with_cmake() {
  cmake -S trainer -B build "-DCMAKE_PREFIX_PATH=$1" "${@:2}"
  cmake --build build
  run_with "$1" build/train
}

# expect_refusal PATTERN OPTION: the project that train_with_cmake has configured does not accept OPTION.
expect_refusal() {
  local log
  if log=$(cmake build "$2" 2>&1); then fail "find_package accepted $2"; fi
  expect "the refusal" "$(tr -s ' \n' ' ' <<<"$log")" "$1"
}

# find_package PREFIX VERSION
find_package() {
  train_with_cmake "$1" "-DWANTED_VERSION=$2"
  cmake build -DWANTED_VERSION=0.1 # a release also serves those who ask for an earlier one
  expect_refusal "compatible with requested version" -DWANTED_VERSION=999
}

# link_with_pkg_config PREFIX PACKAGE SOURCE [ARGUMENTS]
link_with_pkg_config() {
  local flags
  # shellcheck disable=SC2162  # pkg-config escapes the spaces of a path with backslashes
  read -a flags <<<"$(pkg-config --cflags --libs "$2") -Wl,-rpath,$(pkg-config --variable=libdir "$2")"
  "$CXX" -std=c++17 "$3" "${flags[@]}" -o "$2"
  run_with "$1" "./$2" "${@:4}"
}

# pkg_config PREFIX LIBDIR VERSION WITH_MPI WITH_ONNX
pkg_config() {
  export PKG_CONFIG_LIBDIR=$1/$2/pkgconfig PKG_CONFIG_PATH=
  pkg-config --print-errors --exists "weft = $3"
  link_with_pkg_config "$1" weft trainer/train.cpp
  (($4 == 0)) || link_with_pkg_config "$1" weft-distributed ranks.cpp
  (($5 == 0)) || link_with_pkg_config "$1" weft-onnx imported.cpp "$here/../onnx/models"
}

# deb BUILD VERSION PACKAGES
deb() {
  local name depends
  cpack --config "$1/CPackConfig.cmake" -B .
  for name in "${@:3}"; do
    dpkg-deb --raw-extract "${name}_$2"_*.deb "$name"
    [[ -s $name/usr/share/doc/$name/copyright ]] || fail "$name has no copyright file"
    expect "the triggers of $name" "$(<"$name/DEBIAN/triggers")" ldconfig
    [[ $name == weft ]] || expect "the control file of $name" "$(<"$name/DEBIAN/control")" "Depends: weft \(= $2\)"
  done
  depends=$(dpkg-deb --field weft_*.deb Depends)
  for name in libopenblas0-openmp libdnnl libmetis libzip libc6; do expect "weft's Depends" "$depends" $name; done
  refuse "weft's Depends" "$depends" "cuda|cublas|cudnn|mpi|onnx|protobuf"
  refuse "weft's files" "$(find weft)" "libweft_cuda|distributed|onnx"

  ln -s usr/lib weft/lib # as on Debian, where CMake may come this way first
  WEFT_DEVICE=cpu train_with_cmake "$PWD/weft"
  for name in distributed onnx; do
    expect_refusal "no component $name" -DWANTED_COMPONENTS=$name
    [[ -d weft-$name ]] || continue
    cp -a weft-$name/usr weft
    cmake build -DWANTED_COMPONENTS=$name
  done
}

# configure_parent BUILD_TYPE [OPTIONS]: as a subproject, Weft leaves its parent as it was.
configure_parent() {
  cmake -S trainer -B build -G Ninja "-DCMAKE_BUILD_TYPE=$1" "${@:2}"
  grep -qx "CMAKE_BUILD_TYPE:STRING=$1" build/CMakeCache.txt || fail "the parent's build type has changed"
  expect "the parent's link command" "$(ninja -C build -t commands -s train)" " -o train "
  refuse "the parent's compile command" "$(ninja -C build -t commands | grep -e '-c .*/train\.cpp')" \
    " -(W|fno-|fopenmp|DHWY|std=[a-z+]*20)"
  expect "the parent's tests" "$(ctest --test-dir build --show-only)" "Total Tests: 0"
  cmake --install build --prefix "$scratch/installed"
  [[ ! -e $scratch/installed ]] || fail "the parent installs Weft"
  [[ ! -e build/CPackConfig.cmake ]] || fail "the parent packs Weft"
}

# subproject SOURCE. It compiles nothing, so it is quick.
subproject() {
  configure_parent "" -DURL=unused "-DFETCHCONTENT_SOURCE_DIR_WEFT=$1" "-DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$PWD/libraries"
  expect "the parent's link command" "$(ninja -C build -t commands -s train)" "/libraries/libweft\.so"
  expect "a CPU kernel's compile command" "$(ninja -C build -t commands | grep -e '-c .*/cpu/reductions\.cpp')" " -O3 "
}

# fetch_content FOLDER URL COMMIT. FOLDER is kept, so that the next run builds only what has changed.
fetch_content() {
  cd "$1"
  cp -r "$scratch/trainer" .
  configure_parent Release "-DURL=$2" "-DTAG=$3" -DWEFT_CUDA=OFF -DWEFT_WERROR=ON \
    -DWEFT_UNITY_BUILD=OFF # so that a missing include shows
  cmake --build build -- -k0
  run_with build build/train
  run_with build build/demo
  run_with build build/imported "$here/../onnx/models"
}

"$@"

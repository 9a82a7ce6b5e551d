file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(FILTER sources EXCLUDE REGEX "^(kernels/cuda|distributed|onnx)/")

file(GLOB_RECURSE module_interface CONFIGURE_DEPENDS kernels/*.hpp kernels/*.inl ../include/weft/base/*.hpp)
list(FILTER module_interface EXCLUDE REGEX "/src/kernels/(cpu|cuda)/")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${module_interface})
set(WEFT_BUILD_ID "")
foreach(header IN LISTS module_interface)
  file(SHA1 "${header}" hash)
  string(SHA1 WEFT_BUILD_ID "${WEFT_BUILD_ID}${hash}")
endforeach()
string(SUBSTRING "${WEFT_BUILD_ID}" 0 12 WEFT_BUILD_ID)
configure_file(kernels/build_id.hpp.in kernels/build_id.hpp @ONLY)

# The private headers, for the library, the CUDA module and the tests of either.
add_library(weft_internals INTERFACE)
target_include_directories(weft_internals INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(weft_internals INTERFACE fmt::fmt)

add_library(weft SHARED ${sources})
add_library(weft::weft ALIAS weft)
target_compile_features(weft INTERFACE cxx_std_17)
target_include_directories(weft PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(weft PRIVATE
  $<BUILD_INTERFACE:weft_internals> hwy::hwy OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
  nlohmann_json::nlohmann_json ZLIB::ZLIB $<$<BOOL:${WEFT_ICONV_LIBRARY}>:${WEFT_ICONV_LIBRARY}>
  weft_dependency::dnnl weft_dependency::metis weft_dependency::openblas weft_dependency::sleef weft_dependency::zip)
# Calls within the library are direct. The maths flags let loops vectorise, and change no result.
target_compile_options(weft PRIVATE -fno-semantic-interposition -fno-math-errno -fno-trapping-math)
target_link_options(weft PRIVATE LINKER:--as-needed LINKER:-Bsymbolic-functions)
target_link_options(weft PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
if(NOT WEFT_ADDRESS_SANITIZER AND NOT WEFT_THREAD_SANITIZER)  # clang leaves a sanitizer's runtime to the program
  target_link_options(weft PRIVATE LINKER:--no-undefined)
endif()
# No ABI is promised, so the soname holds the whole version.
set_target_properties(weft PROPERTIES SOVERSION ${PROJECT_VERSION})
weft_unity_build(weft)

# Integers wrap, and kernels that only move elements read every dtype as unsigned words.
file(GLOB_RECURSE cpu_kernels kernels/cpu/*.cpp)
set_source_files_properties(${cpu_kernels} PROPERTIES COMPILE_OPTIONS "-fwrapv;-fno-strict-aliasing")
# Every build type optimises them as Release does. A library template that is not inlined is compiled without AVX, and
# would pass a vector otherwise than its caller expects.
set_property(SOURCE ${cpu_kernels} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Release>>:-O3>)
# `omp simd` is a hint, but clang warns of a loop that it cannot vectorise, such as that of an integer power.
set_property(SOURCE kernels/cpu/elementwise.cpp APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
# g++ caps how far inlining may grow a large unit, and in a batch that would slow small ops.
target_compile_options(weft PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=80>)
# Highway builds AVX2, AVX-512 and the baseline only.
target_compile_definitions(weft PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_AVX2|HWY_AVX3|HWY_NEON|HWY_EMU128|HWY_SCALAR))")

if(WEFT_BUILT_WITH_CUDA)
  add_subdirectory(kernels/cuda)
endif()
if(MPI_CXX_FOUND)
  add_subdirectory(distributed)
endif()
if(TARGET weft_dependency::onnx)
  add_subdirectory(onnx)
endif()

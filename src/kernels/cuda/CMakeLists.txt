# Generated kernels are compiled at run time, after these headers. The first stands in for all that the others include.
set(device_library "")
foreach(header cuda/programs/prelude.cuh halves.hpp element_functions.hpp philox.hpp copies.hpp reductions.hpp cuda/reducers.cuh
    cuda/lanes.cuh cuda/programs/vocabulary.cuh)
  set(path "${PROJECT_SOURCE_DIR}/src/kernels/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  string(APPEND device_library "${text}")
endforeach()
file(READ ../element_functions.inl text)
string(REPLACE "#include \"kernels/element_functions.inl\"" "${text}" device_library "${device_library}")
string(REGEX REPLACE "\n#(include|pragma once)[^\n]*" "" device_library "${device_library}")
configure_file(programs/device_library.hpp.in programs/device_library.hpp @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(weft_cuda MODULE ${sources} ../../base/fmt_with_clang.cpp)
target_link_libraries(weft_cuda PRIVATE weft weft_internals CUDA::cudart_static CUDA::cublas CUDA::cublasLt
  weft_dependency::cudnn
  ${CMAKE_DL_LIBS})
target_compile_definitions(weft_cuda PRIVATE WEFT_DEFAULT_NVRTC="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}")
target_link_options(weft_cuda PRIVATE LINKER:--no-undefined)
weft_unity_build(weft_cuda)
weft_use_nccl(libnccl.so.2 nccl.cpp)

set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake before 3.25.2 does not know this flag
set_target_properties(weft_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
set(nvcc_options --expt-relaxed-constexpr -Xptxas=-warn-spills -Xfatbin=-compress-all
  "-Xcompiler=$<JOIN:${WEFT_WARNINGS},$<COMMA>>" $<$<BOOL:${WEFT_WERROR}>:-Xcudafe=--promote_warnings>)
# The GPU bundle leaves compressing to xz, which also finds what the code for several GPUs has in common.
if(CMAKE_CUDA_FLAGS MATCHES "--no-compress")
  list(REMOVE_ITEM nvcc_options -Xfatbin=-compress-all)
endif()
# Each version of ptxas, for each GPU, spills a few bytes somewhere else. So a spill is an error only in CI's build.
if(WEFT_WERROR AND CUDAToolkit_VERSION MATCHES "^13\\.0\\." AND CMAKE_CUDA_ARCHITECTURES STREQUAL "75")
  list(APPEND nvcc_options -Xptxas=--warning-as-error)
endif()
target_compile_options(weft_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

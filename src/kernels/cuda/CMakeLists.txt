file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(weft_cuda MODULE ${sources})
target_link_libraries(weft_cuda PRIVATE weft weft_internals CUDA::cudart_static CUDA::cublas weft_dependency::cudnn)
target_link_options(weft_cuda PRIVATE LINKER:--no-undefined)
weft_unity_build(weft_cuda)

set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake before 3.25.2 does not know this flag
set_target_properties(weft_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
set(nvcc_options --expt-relaxed-constexpr -Xptxas=-warn-spills -Xfatbin=-compress-all
  "-Xcompiler=$<JOIN:${WEFT_WARNINGS},$<COMMA>>" $<$<BOOL:${WEFT_WERROR}>:-Xcudafe=--promote_warnings>)
# Each version of ptxas, for each GPU, spills a few bytes somewhere else. So a spill is an error only in CI's build.
if(WEFT_WERROR AND CUDAToolkit_VERSION MATCHES "^13\\.0\\." AND CMAKE_CUDA_ARCHITECTURES STREQUAL "75")
  list(APPEND nvcc_options -Xptxas=--warning-as-error)
endif()
target_compile_options(weft_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

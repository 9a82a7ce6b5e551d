# Programs that call CUDA themselves. Each is linked twice: with NVIDIA's libraries, and as NAME_emulated.
function(weft_add_gpu_program name source)
  add_library(${name}_objects OBJECT ${source})
  target_include_directories(${name}_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${name}_objects PUBLIC ${ARGN})
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_objects CUDA::cudart_static CUDA::cublas weft_dependency::cudnn)
  if(TARGET weft_cuda_emulated)
    add_executable(${name}_emulated)
    target_link_libraries(${name}_emulated PRIVATE ${name}_objects weft_cuda_emulated weft_dependency::cudnn)
  endif()
endfunction()

weft_add_gpu_program(weft_stream_tests streams_test.cpp weft_test_support)
weft_add_program_run(weft_stream_tests streams *)

weft_add_gpu_program(weft_probe probe.cpp fmt::fmt)
target_include_directories(weft_probe_objects SYSTEM PRIVATE "${cudnn_INCLUDE_DIR}")
target_compile_options(weft_probe_objects PRIVATE -O0)

if(TARGET weft_cuda_emulated)
  weft_add_program_run(weft_stream_tests_emulated streams.emulated_gpu */gpu ${emulated})
  add_test(NAME probe.emulated_gpu COMMAND weft_probe_emulated)
endif()

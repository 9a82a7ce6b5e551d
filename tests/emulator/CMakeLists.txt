find_package(Boost REQUIRED COMPONENTS context)

# The emulator is its own checker, and slow unless optimised, so the build's sanitizers and type do not apply.
add_library(weft_emulator_settings INTERFACE)
target_include_directories(weft_emulator_settings INTERFACE .. "${PROJECT_SOURCE_DIR}/include")
target_include_directories(weft_emulator_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(weft_emulator_settings INTERFACE weft_internals weft_dependency::cudnn)

file(GLOB cudnn_stand_ins CONFIGURE_DEPENDS cudnn*.cpp)
add_library(weft_emulator OBJECT
  accesses.cpp cublas.cpp ${cudnn_stand_ins} memory.cpp radix_sort.cpp runtime.cpp threads.cpp)
target_link_libraries(weft_emulator PUBLIC weft_emulator_settings Boost::context)
target_compile_options(weft_emulator PRIVATE -O3 -fno-sanitize=all)
set_target_properties(weft_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Has the host compiler build CUDA sources, with a call into accesses.cpp before each access.
function(weft_emulate)
  set(options -include "${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.hpp" -O1 -g1 -fwrapv -fno-strict-aliasing
    -Wno-unknown-pragmas -fno-sanitize=all -fsanitize=thread,alignment,bounds -fsanitize-recover=all)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

set(back_end "${PROJECT_SOURCE_DIR}/src/kernels/cuda")
file(GLOB host_sources CONFIGURE_DEPENDS "${back_end}/*.cpp")
file(GLOB kernels CONFIGURE_DEPENDS "${back_end}/*.cu")
list(REMOVE_ITEM kernels "${back_end}/radix_sort.cu")
weft_emulate(${kernels})
add_library(weft_emulated_back_end OBJECT ${host_sources} ${kernels})
target_link_libraries(weft_emulated_back_end PRIVATE weft_emulator_settings)
set_target_properties(weft_emulated_back_end PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(weft_add_emulated_module name type)
  add_library(${name} ${type} ${ARGN})
  target_link_libraries(${name} PRIVATE weft_emulated_back_end weft_emulator weft)
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic LINKER:--no-undefined)
endfunction()
weft_add_emulated_module(weft_cuda_emulated MODULE)

# A program's own kernel must share the back end's emulator, so the whole tutorial, main included, goes into a module.
set(tutorial "${PROJECT_SOURCE_DIR}/tutorials/custom_kernel.cu")
weft_emulate(${tutorial})
weft_add_emulated_module(weft_tutorial_module SHARED ${tutorial})
set_target_properties(weft_tutorial_module PROPERTIES CXX_VISIBILITY_PRESET default)
file(CONFIGURE OUTPUT nothing.cpp CONTENT "")
add_executable(weft_emulated_tutorial "${CMAKE_CURRENT_BINARY_DIR}/nothing.cpp")
target_link_libraries(weft_emulated_tutorial PRIVATE weft_tutorial_module)
add_test(NAME emulated_custom_kernel COMMAND weft_emulated_tutorial)
set_tests_properties(emulated_custom_kernel PROPERTIES ENVIRONMENT "WEFT_CUDA_MODULE=$<TARGET_FILE:weft_tutorial_module>"
  PASS_REGULAR_EXPRESSION "-0.75 +-0.5 +0.2 +0.8 *] on GPU emulated.*gradcheck passed")

weft_emulate(planted.cu)
add_executable(weft_emulator_tests planted.cu emulator_test.cpp)
target_link_libraries(weft_emulator_tests PRIVATE weft_emulator GTest::gmock GTest::gtest_main)
add_test(NAME emulator COMMAND weft_emulator_tests --gtest_brief=1)
set_tests_properties(emulator PROPERTIES ENVIRONMENT WEFT_EMULATED_GPUS=2)

add_library(weft_other_build MODULE other_build.cpp)
target_link_libraries(weft_other_build PRIVATE weft_emulator_settings)
add_executable(weft_loader_tests loader_test.cpp)
target_link_libraries(weft_loader_tests PRIVATE weft GTest::gtest_main)
target_compile_definitions(weft_loader_tests PRIVATE
  WEFT_LIBRARY="$<TARGET_FILE:weft>" WEFT_REAL="$<TARGET_FILE:weft_cuda>"
  WEFT_EMULATED="$<TARGET_FILE:weft_cuda_emulated>" WEFT_OTHER_BUILD="$<TARGET_FILE:weft_other_build>")
add_dependencies(weft_loader_tests weft_cuda weft_cuda_emulated weft_other_build)
add_test(NAME module_loader COMMAND weft_loader_tests --gtest_brief=1)

weft_add_test_run(two_emulated_gpus CudaContext.UsesASecondGpu/gpu
  "WEFT_CUDA_MODULE=$<TARGET_FILE:weft_cuda_emulated>" WEFT_EMULATED_GPUS=2)

# The tests of this folder alone, for the ThreadSanitizer build.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../support/*.cpp)
add_executable(weft_thread_tests ${sources})
target_include_directories(weft_thread_tests PRIVATE ..)
target_compile_definitions(weft_thread_tests PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(weft_thread_tests PRIVATE -O0)
target_link_libraries(weft_thread_tests PRIVATE weft GTest::gtest)

# Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
add_test(NAME thread_sanitizer COMMAND setarch --addr-no-randomize $<TARGET_FILE:weft_thread_tests>)
set_tests_properties(thread_sanitizer PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=2;TSAN_OPTIONS=halt_on_error=1")

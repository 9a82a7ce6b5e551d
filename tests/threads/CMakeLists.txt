# The tests of this folder alone, for the ThreadSanitizer build.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft_thread_tests ${sources})
target_link_libraries(weft_thread_tests PRIVATE weft_test_support)
weft_unity_build(weft_thread_tests)

# Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
add_test(NAME thread_sanitizer COMMAND setarch --addr-no-randomize $<TARGET_FILE:weft_thread_tests>)
set_tests_properties(thread_sanitizer PROPERTIES ENVIRONMENT "OMP_NUM_THREADS=2;TSAN_OPTIONS=halt_on_error=1")

# A second copy of the partitioning sources, under AddressSanitizer. The rest comes from the library as it is.
file(GLOB partitioning CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/graph/partition/*.cpp")
add_executable(weft_sanitized_tests partition_test.cpp ${partitioning})
weft_unity_build(weft_sanitized_tests)
set_target_properties(weft_sanitized_tests PROPERTIES CXX_VISIBILITY_PRESET default)  # the linker wraps libweft's calls too
target_compile_options(weft_sanitized_tests PRIVATE -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
# METIS itself is not instrumented, so the test stands between it and its caller.
target_link_options(weft_sanitized_tests PRIVATE
  -fsanitize=address,undefined LINKER:--wrap=METIS_PartGraphKway LINKER:--wrap=METIS_PartGraphRecursive)
target_link_libraries(weft_sanitized_tests PRIVATE weft weft_internals weft_dependency::metis ZLIB::ZLIB GTest::gtest_main)

# Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
add_test(NAME address_sanitizer COMMAND setarch --addr-no-randomize $<TARGET_FILE:weft_sanitized_tests> --gtest_brief=1)
set_tests_properties(address_sanitizer PROPERTIES ENVIRONMENT WEFT_DEVICE=cpu TIMEOUT 600)

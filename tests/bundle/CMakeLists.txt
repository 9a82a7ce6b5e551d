find_package(Python3 3.10 REQUIRED)
add_executable(weft_planted_tests planted.cpp)
target_link_libraries(weft_planted_tests PRIVATE weft_test_settings GTest::gtest_main)
add_test(NAME bundle_shards COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/shards_test.py")
set_tests_properties(bundle_shards PROPERTIES
  ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts/gpu_bundle;PLANTED=$<TARGET_FILE:weft_planted_tests>")

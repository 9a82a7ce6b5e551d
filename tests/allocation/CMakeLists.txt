# A program of its own, because it replaces operator new.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft_allocation_tests ${sources})
target_link_libraries(weft_allocation_tests PRIVATE weft_test_support weft_internals)
weft_unity_build(weft_allocation_tests)

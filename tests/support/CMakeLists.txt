# An archive, so that a program with a main of its own leaves main.cpp out.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_test_support STATIC ${sources})
target_link_libraries(weft_test_support PUBLIC weft_test_settings ${CMAKE_DL_LIBS})
weft_unity_build(weft_test_support)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These hold the loops that compute and compare expected values.
set_source_files_properties(arrays.cpp host.cpp PROPERTIES COMPILE_OPTIONS -O1)

# A relative path lets the build move with the checkout, and lets ccache serve any checkout.
file(RELATIVE_PATH source_from_programs "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${PROJECT_SOURCE_DIR}")
target_compile_definitions(weft_test_support PRIVATE WEFT_SOURCE_FROM_PROGRAMS="${source_from_programs}")

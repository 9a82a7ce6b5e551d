# Paths are made relative to the source folder, so that checkouts in different folders share their results.
find_program(WEFT_CCACHE_PROGRAM ccache)
if(WEFT_CCACHE_PROGRAM)
  foreach(language CXX CUDA)
    set(CMAKE_${language}_COMPILER_LAUNCHER
      env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 "${WEFT_CCACHE_PROGRAM}")
  endforeach()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
endif()

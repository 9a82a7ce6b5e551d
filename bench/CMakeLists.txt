find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft_bench ${sources})
target_link_libraries(weft_bench PRIVATE weft benchmark::benchmark OpenMP::OpenMP_CXX)
weft_unity_build(weft_bench)

file(GLOB programs CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(weft_${name} ${source})
  target_link_libraries(weft_${name} PRIVATE weft)
endforeach()

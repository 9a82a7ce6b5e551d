# A user's project. It fetches Weft from the git repository at URL, or else finds it installed.
cmake_minimum_required(VERSION 3.22)
project(trainer LANGUAGES CXX)
enable_testing()

if(URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY "${URL}" GIT_TAG "${TAG}")
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft ${WANTED_VERSION} REQUIRED COMPONENTS ${WANTED_COMPONENTS})
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE weft::weft)

if(URL)
  add_executable(demo "${weft_SOURCE_DIR}/tutorials/demo.cpp")
  target_link_libraries(demo PRIVATE weft::weft)
  if(TARGET weft::onnx)
    add_executable(imported "${weft_SOURCE_DIR}/tests/package/consumer/onnx/imported.cpp")
    target_link_libraries(imported PRIVATE weft::onnx)
  endif()
endif()
